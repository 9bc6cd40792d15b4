"""Every file of SQL with right answers, standalone and distributed."""

import os
import subprocess
import sys

import pytest

from support.server import ROOT

SQL = ROOT / "tests" / "sql"


@pytest.mark.parametrize("file", sorted(str(path.relative_to(SQL)) for path in SQL.rglob("*.slt")))
def test_sql_file(server, file):
    run = subprocess.run(
        [sys.executable, SQL / "run.py", f"--port={server.hive_port}", SQL / file],
        env={**os.environ, "TMPDIR": str(server.files)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
