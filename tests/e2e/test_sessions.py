"""Settings, variables, EXPLAIN and errors, within one session and between two."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.client import Sql, SqlError


def test_database_and_settings_belong_to_one_session(server, sql, database):
    sql("SET hivevar:day=2026-01-02")
    sql("SET TIME ZONE '+08:00'")
    query = "SELECT current_database(), '${day}', from_unixtime(0)"
    assert sql(query) == [(database, "2026-01-02", "1970-01-01 08:00:00")]
    with Sql(server.hive_port) as other:
        assert other("SELECT current_database(), from_unixtime(0)") == [("default", "1970-01-01 00:00:00")]
        assert other("SET hivevar:day") == [("hivevar:day", "<undefined>")]
    sql("RESET")
    assert sql("SELECT from_unixtime(0)") == [("1970-01-01 00:00:00",)]


def test_tuning_settings_are_accepted_and_those_that_change_results_are_not(sql):
    assert sql("SET mapreduce.job.reduces=8") == [("mapreduce.job.reduces", "8")]
    for statement in [
        "SET spark.sql.ansi.enabled=true",
        "SET spark.sql.legacy.sizeOfNull=false",
        "SET hive.default.nulls.last=true",
        "SET hive.query.timeout.seconds=soon",
        "SET skep.typo=1",
    ]:
        with pytest.raises(SqlError, match=statement[4:].split("=")[0]):
            sql(statement)


def test_set_shows_no_secret(sql):
    shown = sql("SET fs.s3a.secret.key=hunter2") + sql("SET fs.s3a.secret.key") + sql("SET")
    assert "hunter2" not in str(shown)


def test_a_timeout_stops_a_join_that_reads_no_more_input(sql):
    sql("CREATE TABLE t AS SELECT explode(sequence(1, 5000)) AS n")
    sql("SET hive.query.timeout.seconds=1")
    with pytest.raises(SqlError, match="QUERY_TIMEOUT"):
        sql("SELECT max(a.n + b.n + c.n) FROM t a, t b, t c")


def test_explain_runs_nothing(sql):
    sql("CREATE TABLE t (n INT)")
    [(plan,)] = sql("EXPLAIN EXTENDED INSERT INTO t VALUES (1)")
    assert "Logical Plan" in plan and "WriteExec" in plan
    sql("EXPLAIN CREATE TABLE u AS SELECT 1 AS n")
    assert sql("SELECT count(*) FROM t") == [(0,)]
    assert [row[1] for row in sql("SHOW TABLES")] == ["t"]


@pytest.mark.parametrize(
    ("statement", "sqlstate", "words"),
    [
        ("SELECT 1 +\n  FROM", "42601", "line 2"),
        ("SELECT * FROM nowhere", "42P01", "nowhere"),
        ("SELECT nothing FROM (SELECT 1 AS n) t", "42703", "nothing"),
        ("SELECT nothing(1)", "42883", "nothing"),
        ("USE nowhere", "42704", "nowhere"),
        ("LOAD DATA LOCAL INPATH '{files}/absent.txt' INTO TABLE t", "42K03", "absent.txt"),
        ("LOAD DATA LOCAL INPATH '/etc/passwd' INTO TABLE t", "42501", "--allow-path"),
    ],
)
def test_bad_input_gets_one_clear_line_and_the_session_goes_on(server, sql, statement, sqlstate, words):
    sql("CREATE TABLE t (line STRING)")
    with pytest.raises(SqlError) as refusal:
        sql(statement.format(files=server.files))
    assert (refusal.value.sqlstate, words in str(refusal.value)) == (sqlstate, True), refusal.value
    assert "\n" not in str(refusal.value)
    assert sql("SELECT count(*) FROM t") == [(0,)]


@pytest.mark.parametrize("damage", ["footer", "page"])
def test_a_corrupt_parquet_file_is_named(server, sql, database, damage):
    file = server.files / database / "broken.parquet"
    file.parent.mkdir()
    pq.write_table(pa.table({"n": range(10_000)}), file)
    whole = file.read_bytes()
    file.write_bytes(whole[:-20] if damage == "footer" else whole[:4] + b"\xff" * 500 + whole[504:])
    sql(f"CREATE EXTERNAL TABLE t (n BIGINT) STORED AS PARQUET LOCATION '{file.parent}'")
    with pytest.raises(SqlError, match="broken.parquet"):
        sql("SELECT sum(n) FROM t")
    assert sql("SELECT 1") == [(1,)]
