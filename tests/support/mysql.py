"""conda-forge's MySQL on a free loopback port."""

import getpass
import subprocess
from pathlib import Path
from typing import Self

from support import conda
from support.server import free_port, wait_until

VERSION = "9.6.0"


class MySql:
    """A new server with its own TLS certificate. root has no password."""

    def __init__(self, home: Path) -> None:
        self.port, log = free_port(), home / "mysql.log"
        self._programs = conda.install(f"mysql-server={VERSION}", f"mysql-client={VERSION}") / "bin"
        server = [str(self._programs / "mysqld"), "--no-defaults", f"--user={getpass.getuser()}"]
        server += [f"--datadir={home}/data", f"--log-error={log}", "--secure-file-priv=NULL"]
        server += ["--innodb-flush-method=nosync", "--innodb-doublewrite=OFF", "--skip-log-bin"]
        subprocess.run([*server, "--initialize-insecure"], check=True)
        server += ["--bind-address=127.0.0.1", f"--port={self.port}", "--socket=socket", "--mysqlx=OFF"]
        # It would cut and replace values, unless a session asks it not to.
        self._process = subprocess.Popen([*server, "--sql-mode="])
        wait_until(lambda: "ready for connections" in log.read_text() or self._process.poll(), "MySQL")
        if self._process.poll():
            raise RuntimeError(f"MySQL did not start:\n{log.read_text()}")

    def execute(self, database: str, statements: str) -> str:
        """The rows, with tabs between their values."""
        command = [str(self._programs / "mysql"), "--no-defaults", "--host=127.0.0.1", f"--port={self.port}"]
        command += ["--user=root", "--default-character-set=utf8mb4", "-BNr", database]
        done = subprocess.run(command, input=statements, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"mysql failed: {done.stderr}")
        return done.stdout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
