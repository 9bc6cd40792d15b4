"""Where a statement's comments end, and what the audit log and system tables keep of its text."""

import contextlib

import pytest

from support.client import SqlError
from support.server import Server

JDBC = "CREATE TABLE nowhere.t USING jdbc"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("text")
    with Server(home, f"--audit-log={home}/data/state/audit.log") as server:
        yield server


def test_a_carriage_return_ends_a_comment_and_stays_in_a_string(server, database):
    with server.session() as sql:
        sql(
            f"-- a view\rCREATE VIEW {database} AS SELECT 1 -- 蜂's\r+ 1 AS n, 'a--\rb' AS s -- end\r, 3 AS m"
        )
        assert sql(f"SELECT * FROM {database}") == [(2, "a--\rb", 3)]


@pytest.mark.parametrize(
    "statement, kept",
    [
        ("dfs -D a.key=s3 -Db='x y' -ls /t/day=1", "dfs -D a.key=? -Db=? -ls /t/day=1"),
        ("dfs -ls /t/*/day=*/a--b /t-D/day=2", "dfs -ls /t/*/day=*/a--b /t-D/day=2"),
        ("SET password hunter2", "SET password ?"),
        ("SET ROLE nobody", "SET ROLE nobody"),
        (
            f"{JDBC} OPTIONS (password 'it''s', url \"jdbc:mysql://h/db?password=x\")",
            f"{JDBC} OPTIONS (password ?, url '?')",
        ),
        (f"{JDBC} options('password'=1234,user = r'x')", f"{JDBC} options('?'=?,user = ?)"),
        (
            f"{JDBC} OPTIONS /* x */ (`password` `x`, url jdbc:mysql://h/db?password=x) COMMENT 'c'",
            f"{JDBC} OPTIONS   (`password` ?, url ?) COMMENT '?'",
        ),
        (
            "ALTER TABLE nowhere.t SET TblProperties (hive.sql.dbcp.password=hunter2, 'a'='b')",
            "ALTER TABLE nowhere.t SET TblProperties (hive.sql.dbcp.password=?, '?'='?')",
        ),
        ("ALTER TABLE t SET SERDEPROPERTIES ('password' 1234", "ALTER TABLE t SET SERDEPROPERTIES ('?' ?"),
        ("CREATE TABLE nowhere.options (n DECIMAL(3,2))", "CREATE TABLE nowhere.options (n DECIMAL(3,2))"),
    ],
)
def test_values_are_hidden_and_the_rest_is_kept(server, statement, kept):
    with server.session() as sql:
        with contextlib.suppress(SqlError):
            sql(statement)
        line = server.audit()[-1]
        listed = sql(f"SELECT statement FROM system.statements WHERE session_id = '{line['session']}'")
    assert (line["statement"], listed[-1]) == (kept, (kept,))
