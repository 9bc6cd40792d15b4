"""An empty database in PostgreSQL or MySQL, for tables made with USING jdbc."""

from abc import ABC, abstractmethod

from support.mysql import MySql
from support.postgres import Postgres

PASSWORD = "open-sesame-4711"


class Database(ABC):
    """A user of the same name owns it. Call it with statements to get their rows, as lines of text."""

    def __init__(self, scheme: str, port: int, name: str) -> None:
        self.name, self.address = name, f"127.0.0.1:{port}"
        self.url = f"jdbc:{scheme}://{self.address}/{name}"

    @abstractmethod
    def __call__(self, statements: str) -> list[str]: ...

    @abstractmethod
    def sessions(self) -> list[str]:
        """The latest statement of each of the user's connections."""

    @abstractmethod
    def tables(self) -> list[str]: ...

    def using(self, **options: object) -> str:
        """The clause that names this database. An option that is None is left out."""
        options = {"url": self.url, "user": self.name, "password": PASSWORD, **options}
        pairs = [f'{key} "{value}"' for key, value in options.items() if value is not None]
        return f"USING jdbc OPTIONS ({', '.join(pairs)})"


class PostgresDatabase(Database):
    def __init__(self, server: Postgres) -> None:
        self._server, self._admin_url = server, server.new_database()
        super().__init__("postgresql", server.port, self._admin_url.rpartition("/")[2])
        owner = f"ALTER DATABASE {self.name} OWNER TO {self.name}"
        server.execute(self._admin_url, f"CREATE USER {self.name} PASSWORD '{PASSWORD}'; {owner}")

    def __call__(self, statements: str) -> list[str]:
        script = f"\\set QUIET on\nSET ROLE {self.name}; SET TIME ZONE 'UTC'; {statements}"
        return self._server.execute(self._admin_url, script).splitlines()

    def sessions(self) -> list[str]:
        latest = "'> ' || replace(query, E'\\n', ' ')"
        return self(f"SELECT {latest} FROM pg_stat_activity WHERE usename = '{self.name}'")

    def tables(self) -> list[str]:
        return self("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1")


class MySqlDatabase(Database):
    def __init__(self, server: MySql, name: str) -> None:
        super().__init__("mysql", server.port, name)
        self._server = server
        user = f"CREATE USER {name} IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON {name}.* TO {name}"
        server.execute("mysql", f"CREATE DATABASE {name}; {user}")

    def __call__(self, statements: str) -> list[str]:
        rows = self._server.execute(self.name, f"SET time_zone = '+00:00'; {statements}")
        return rows.replace("\t", "|").splitlines()

    def sessions(self) -> list[str]:
        latest = "CONCAT('> ', REPLACE(COALESCE(info, ''), '\\n', ' '))"
        return self(f"SELECT {latest} FROM information_schema.processlist WHERE user = '{self.name}'")

    def tables(self) -> list[str]:
        return self("SHOW TABLES")
