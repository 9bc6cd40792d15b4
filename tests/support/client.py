"""A HiveServer2 session through PyHive, for tests whose subject is not the client."""

from typing import Any, Self

from pyhive import hive
from pyhive.exc import OperationalError


class SqlError(Exception):
    """The server refused a statement."""

    def __init__(self, message: str, sqlstate: str) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


class Sql:
    """Call it with a statement to get its rows."""

    def __init__(self, port: int, user: str = "tester", **options: Any) -> None:
        self.connection = hive.connect("127.0.0.1", port, username=user, **options)
        self.cursor = self.connection.cursor(arraysize=10_000)

    def __call__(self, statement: str) -> list[tuple[Any, ...]]:
        try:
            self.cursor.execute(statement)
            rows: list[tuple[Any, ...]] = self.cursor.fetchall() if self.cursor.description else []
        except OperationalError as error:
            status = error.args[0].status
            raise SqlError(status.errorMessage, status.sqlState) from None
        return rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()
