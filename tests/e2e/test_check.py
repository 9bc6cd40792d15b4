"""`skep check` judges as a server would act, and changes nothing."""

import json
import shutil

import pytest

from support.client import SqlError
from support.flight import skep
from support.server import Server, free_port
from support.user_code import SPARK_JARS, build_jar

RUNS, FAILS, READ_ONLY, UNKNOWN = "will run", "will not run", "read-only", "not judged"


def check(*arguments, env=None):
    """The exit status, and each finding by its table's name or its statement's line."""
    done = skep("check", "--format=json", *arguments, env=env)
    assert done.stderr == ""
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    return done.returncode, {it.get("name", it.get("line")): it for it in findings}


def verdicts(findings):
    return {subject: finding["verdict"] for subject, finding in findings.items()}


def script(folder, *statements, name="job.sql"):
    """A file with a statement on each line."""
    (folder / name).write_text("".join(f"{statement};\n" for statement in statements))
    return folder / name


def snapshot(folder):
    """SQLite's readers mark their place in the -shm file."""
    paths = [path for path in folder.rglob("*") if not path.name.endswith("-shm")]
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


def assert_all_run(status, findings, count):
    assert [it for it in findings.values() if it["verdict"] != RUNS] == []
    assert (status, len(findings)) == (0, count)


@pytest.fixture(autouse=True)
def leaves_nothing_behind(tmp_path_factory, monkeypatch):
    """Neither ./skep-data nor a temporary file."""
    empty = tmp_path_factory.mktemp("cwd")
    monkeypatch.chdir(empty)
    monkeypatch.setenv("TMPDIR", str(empty))
    yield
    assert [path for path in empty.iterdir() if "skep" in path.name] == []


WAREHOUSE = [
    "CREATE DATABASE shop",
    "CREATE TABLE shop.sales (id INT, price DOUBLE) PARTITIONED BY (day STRING) STORED AS ORC",
    "INSERT INTO shop.sales VALUES (1, 2.5, '01'), (2, 4, '02'), (3, 1, '03')",
    "CREATE TABLE shop.report STORED AS PARQUET AS SELECT 1 AS n",
    "CREATE VIEW shop.dear AS SELECT id FROM shop.sales WHERE price > 2",
]
#: Every kind of change, each on what the statements before it have left.
NIGHTLY = [
    "USE shop",
    "SET hivevar:day=02",
    "DROP TABLE IF EXISTS report",
    "CREATE TABLE report AS SELECT day, sum(price) AS total FROM sales GROUP BY day",
    "INSERT OVERWRITE TABLE sales PARTITION (day = '${day}') SELECT 9, total FROM report",
    "INSERT INTO sales PARTITION (day = '04') VALUES (4, 4)",
    "ALTER TABLE sales PARTITION (day = '04') RENAME TO PARTITION (day = '05')",
    "ANALYZE TABLE sales PARTITION (day = '05') COMPUTE STATISTICS FOR COLUMNS",
    "ALTER TABLE sales DROP PARTITION (day = '01') PURGE",
    "ALTER TABLE sales ADD PARTITION (day = '01')",
    "ALTER TABLE sales ADD COLUMNS (note STRING) CASCADE",
    "CREATE TEMPORARY MACRO twice(x DOUBLE) x * 2",
    "CREATE TEMPORARY TABLE staged AS SELECT twice(price) AS p, note FROM sales",
    "INSERT INTO staged VALUES (1, 'a')",
    "CREATE TEMPORARY VIEW some AS SELECT p FROM staged JOIN dear ON p = id",
    "EXPLAIN ANALYZE SELECT * FROM some",
    "CREATE TABLE raw (line STRING)",
    "dfs -mkdir -p {files}/in",
    "dfs -put {local}/lines.txt {files}/in",
    "LOAD DATA INPATH '{files}/in/lines.txt' INTO TABLE raw",
    "LOAD DATA LOCAL INPATH '{local}/lines.txt' OVERWRITE INTO TABLE raw",
    "INSERT OVERWRITE DIRECTORY '{files}/out' SELECT * FROM raw",
    "dfs -rm -r {files}/out",
    "ALTER TABLE sales RENAME TO old_sales",
    "CREATE TABLE sales LIKE old_sales",
    "MSCK REPAIR TABLE sales",
    "TRUNCATE TABLE old_sales PARTITION (day = '03')",
    "CREATE ROLE analysts",
    "GRANT SELECT ON TABLE report TO ROLE analysts",
    "DROP DATABASE shop CASCADE",
    "CREATE DATABASE shop",
    "CREATE TABLE shop.report (n INT)",
]


def nightly(server, files):
    (server.files / "lines.txt").write_text("a\nb\n")
    return [it.replace("{files}", str(files)).replace("{local}", str(server.files)) for it in NIGHTLY]


def fill(server, statements=WAREHOUSE):
    with server.session() as sql:
        for statement in statements:
            sql(statement)


def test_a_script_that_changes_everything_is_rehearsed_and_then_really_runs(tmp_path):
    with Server(tmp_path / "skep") as server:
        fill(server)
    statements = nightly(server, server.files)
    file, before = script(tmp_path, *statements), snapshot(server.home)
    status, findings = check(file, f"--data-dir={server.data_dir}", f"--allow-path={server.files}")
    assert_all_run(status, findings, len(statements) + 3)
    assert snapshot(server.home) == before
    with server:
        fill(server, statements)


@pytest.mark.parametrize("store", ["hdfs", "s3"])
def test_nothing_is_written_to_a_remote_store_or_to_postgresql(request, store, postgres, tmp_path):
    store = request.getfixturevalue(store)
    root, url = store.new_directory(), postgres.new_database()
    flags = [f"--catalog={url}", f"--warehouse={root}/warehouse", f"--allow-path={root}/files"]
    env = store.env | (store.kdc.kinit("skep/localhost") if hasattr(store, "kdc") else {})
    with Server(tmp_path, *flags, "--impersonate=false", env=env) as server:
        fill(server)

    def state():
        return store.list_files(root), postgres.execute(
            url, "select * from skep_state, skep_tables order by id"
        )

    statements = [it.replace("-put ", "-put file:") for it in nightly(server, f"{root}/files")]
    before = state()
    status, findings = check(script(tmp_path, *statements), *flags, f"--allow-path={server.files}", env=env)
    assert_all_run(status, findings, len(statements) + 3)
    assert state() == before


MISTAKES = [
    "UPDATE shop.sales SET price = 1",
    "SELECT ngrams2(id) FROM shop.sales",
    "SELECT cost FROM shop.sales",
    "SELECT * FROM shop.missing",
    "SET spark.sql.ansi.enabled=true",
    "INSERT INTO shop.sales PARTITION (day = '09') VALUES (1, 2, 3)",
    "INSERT OVERWRITE DIRECTORY '/etc/skep' SELECT 1",
    "ALTER TABLE shop.dear ADD COLUMNS (x INT)",
    "CREATE TABLE shop.t (a INT) TBLPROPERTIES ('transactional' = 'true')",
    "SELECT TRANSFORM(id) USING 'cat' FROM shop.sales",
]


def test_what_will_not_run_fails_on_a_server_with_the_same_error(tmp_path):
    with Server(tmp_path / "skep") as server, server.session() as sql:
        fill(server)
        status, findings = check(
            script(tmp_path, *MISTAKES), "--scripts-only", f"--data-dir={server.data_dir}"
        )
        assert (status, set(verdicts(findings).values()), len(findings)) == (3, {FAILS}, len(MISTAKES))
        for line, statement in enumerate(MISTAKES, 1):
            with pytest.raises(SqlError) as refused:
                sql(statement)
            assert findings[line]["reason"].replace(f"line {line},", "line 1,") in str(refused.value)


def test_the_report_gives_files_lines_and_causes(tmp_path):
    (tmp_path / "etl/.git").mkdir(parents=True)
    script(tmp_path / "etl", "USE web", "CREATE TABLE visits (page STRING)", name="1-tables.ddl")
    script(tmp_path / "etl", "nonsense", name=".git/old.sql")
    script(tmp_path / "etl", "nonsense", name="notes.txt")
    text = """\ufeff-- it's a comment; with a semicolon
SELECT page,
       pages
FROM web.visits; DELETE FROM web.visits;

DELETE FROM web.visits WHERE page = '${page}';
SELECT * FROM elsewhere
"""
    (tmp_path / "etl/2-daily.HQL").write_bytes(text.replace("\n", "\r\n").encode())
    done = skep("check", tmp_path / "etl")
    assert done.returncode == 3
    lines = done.stdout.replace(f"{tmp_path}/etl/", "").splitlines()
    assert lines[0].startswith("2-daily.HQL:3: will not run: [UNRESOLVED_COLUMN]")
    assert "(at line 3, column 8)" in lines[0]
    assert lines[1].startswith("2-daily.HQL:4: will not run: [UNSUPPORTED_FEATURE] DELETE")
    assert "(at line 4, column 18)" in lines[1]
    assert lines[2].startswith("2-daily.HQL:6: will not run")
    assert lines[3].startswith("2-daily.HQL:7: not judged: It parses")
    assert lines[4:] == [
        "",
        "By cause, will not run:",
        "      2  DELETE is not supported",
        "      1  UNRESOLVED_COLUMN",
        "",
        "By cause, not judged:",
        "      1  a table that no script creates",
        "",
        "6 statements: 2 will run, 1 not judged, 3 will not run",
    ]
    assert "1-tables.ddl:2: will run" in skep("check", "--all", tmp_path / "etl").stdout


def test_each_script_has_a_session_of_its_own(tmp_path):
    first = script(tmp_path, "CREATE TEMPORARY MACRO one() 1", "CREATE TEMPORARY TABLE t (a INT)", "SET x=1")
    second = script(tmp_path, "", "", "", "SELECT one()", "SELECT * FROM t", "SELECT ${x}", name="later.sql")
    assert verdicts(check(first, second)[1]) == {1: RUNS, 2: RUNS, 3: RUNS, 4: FAILS, 5: UNKNOWN, 6: UNKNOWN}


def test_what_cannot_be_judged_says_why(tmp_path):
    file = script(
        tmp_path,
        "CREATE TABLE t (a INT) PARTITIONED BY (day STRING)",
        "SELECT * FROM t WHERE day = '${day}'",
        "SELECT * FROM t LIMIT ${hivevar:rows}",
        "SELECT ${hiveconf:year}",
        "SELECT '${env:HOME}'",
        f"LOAD DATA LOCAL INPATH '{tmp_path}/tomorrow' INTO TABLE t PARTITION (day = '1')",
        "CREATE TABLE t (a INT)",
        "!sh echo it's done\nSELECT 1",
    )
    status, findings = check(file, f"--allow-path={tmp_path}")
    assert (status, [line for line, it in findings.items() if it["verdict"] == RUNS]) == (4, [1, 2, 9])
    hints = {
        3: "--hivevar rows=",
        4: "--hiveconf year=",
        5: "does not fill",
        6: "No files",
        7: "exists",
        8: "client",
    }
    for line, hint in hints.items():
        assert hint in findings[line]["reason"]
    findings = check(file, "--hivevar=rows=5", "--hiveconf=year=2026")[1]
    assert (findings[3]["verdict"], findings[4]["verdict"]) == (RUNS, RUNS)


def test_a_script_is_cut_up_as_the_shell_would(tmp_path):
    file = script(
        tmp_path, "# it's a comment\nSELECT 1", "source more.sql", "DESCRIBE `gone`", "quit", "UPDATE"
    )
    assert verdicts(check(file)[1]) == {2: RUNS, 3: UNKNOWN, 4: UNKNOWN}


def test_one_refusal_is_not_counted_again_for_what_follows_from_it(tmp_path):
    file = script(
        tmp_path,
        "CREATE TABLE IF NOT EXISTS `default`.`Keyed` (a INT, PRIMARY KEY (a))",
        "CREATE VIEW v AS SELECT * FROM keyed",
        "SELECT * FROM v",
        "CREATE TEMPORARY FUNCTION Redact AS 'example.Redact'",
        "SELECT redact('a')",
    )
    findings = check(file)[1]
    assert verdicts(findings) == {1: FAILS, 2: UNKNOWN, 3: UNKNOWN, 4: FAILS, 5: UNKNOWN}
    assert [findings[line]["reason"].rpartition(" ")[2] for line in (2, 3, 5)] == [
        f"{file}:{n}" for n in (1, 2, 4)
    ]
    assert "--allow-user-code" in findings[4]["reason"]


def test_java_functions_are_loaded_if_the_server_would_run_them(tmp_path):
    file = script(
        tmp_path,
        f"ADD JAR {build_jar(tmp_path)}",
        "CREATE TEMPORARY FUNCTION redact AS 'example.Functions$Redact'",
        "SELECT redact('secret')",
        "CREATE TEMPORARY FUNCTION total AS 'example.Functions$Sum'",
    )
    flags = ["--allow-user-code", f"--user-code-classpath={SPARK_JARS}", f"--allow-path={tmp_path}"]
    assert verdicts(check(file, *flags)[1]) == {1: RUNS, 2: RUNS, 3: RUNS, 4: FAILS}


def test_a_script_may_put_names_in_double_quotes(tmp_path):
    file = script(
        tmp_path,
        'CREATE TABLE "t" (n INT)',
        "SET spark.sql.ansi.doubleQuotedIdentifiers=true",
        'CREATE TABLE "u" ("n" INT)',
        'SELECT "n" FROM "u"',
        'SELECT "text" FROM u',
        'SELECT * FROM "t"',
    )
    findings = check(file)[1]
    assert verdicts(findings) == {1: FAILS, 2: RUNS, 3: RUNS, 4: RUNS, 5: FAILS, 6: UNKNOWN}
    assert findings[6]["cause"] == "an earlier statement did not run"


def test_a_script_whose_lines_end_in_carriage_returns(tmp_path):
    (tmp_path / "mac.sql").write_bytes(b"-- first\rSELECT 1;\r# next\rSELECT nothing;\r")
    assert verdicts(check(tmp_path)[1]) == {2: RUNS, 4: FAILS}


def test_a_file_in_another_encoding_is_not_judged(tmp_path):
    (tmp_path / "gbk.sql").write_bytes("SELECT '销售'".encode("gbk"))
    status, findings = check(tmp_path)
    assert status == 4 and "not UTF-8" in findings[None]["reason"]


def test_a_check_that_cannot_be_made_exits_with_1(tmp_path, postgres):
    (tmp_path / "empty").mkdir()
    file, url = script(tmp_path, "SELECT 1"), postgres.new_database()
    for arguments, message in [
        ([], "there is no catalog to check"),
        ([tmp_path / "missing"], "No such file"),
        ([tmp_path / "empty"], "holds no .sql"),
        ([file, f"--catalog=thrift://127.0.0.1:{free_port()}"], "no metastore could be used"),
        ([file, f"--catalog=sqlite:{tmp_path}/empty/typo.db"], "holds no catalog"),
        ([file, f"--catalog={url}"], "holds no catalog"),
    ]:
        done = skep("check", *arguments)
        assert (done.returncode, done.stdout) == (1, "") and message in done.stderr
    assert not any((tmp_path / "empty").iterdir())
    assert postgres.execute(url, "select tablename from pg_tables where schemaname = 'public'").strip() == ""


def test_the_tables_of_a_metastore(metastore, kdc, hdfs, database, tmp_path):
    env = hdfs.env | kdc.kinit("skep/localhost")
    with Server(tmp_path, *metastore.flags(), "--impersonate=false", env=env) as server:
        tables = ("plain", "acid", "hbase", "deltas", "mislabelled", "gone")
        regex = "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.RegexSerDe' WITH SERDEPROPERTIES"
        statements = [f"CREATE DATABASE {database}", f"USE {database}"]
        statements += [f"CREATE TABLE {name} STORED AS ORC AS SELECT 1 AS a" for name in tables]
        statements += [
            f"CREATE TABLE logs (a STRING) {regex} ('input.regex' = '(.*)')",
            "CREATE TABLE buckets (a INT) USING parquet",
            "CREATE TABLE mixed (a INT) PARTITIONED BY (p INT)",
            "INSERT INTO mixed VALUES (1, 1), (2, 2)",
            *(f"CREATE VIEW on_{name} AS SELECT a FROM {name}" for name in ("plain", "acid", "gone")),
            "CREATE VIEW hives AS SELECT 1 AS a",
            "DROP TABLE gone",
        ]
        fill(server, statements)

    def table(name):
        return f"""(select "TBL_ID" from "TBLS" join "DBS" using ("DB_ID")
                    where "NAME" = '{database}' and "TBL_NAME" = '{name}')"""

    metastore.query(f"""
        delete from "TABLE_PARAMS" where "TBL_ID" in ({table("acid")}, {table("hives")});
        insert into "TABLE_PARAMS" ("TBL_ID", "PARAM_KEY", "PARAM_VALUE") values
            ({table("acid")}, 'transactional', 'true'), ({table("hbase")}, 'storage_handler', 'HBaseHandler'),
            ({table("buckets")}, 'spark.sql.sources.schema.numBuckets', '4');
        update "TBLS" set "VIEW_EXPANDED_TEXT" = 'select in_file(1) a' where "TBL_ID" = {table("hives")};
        update "SDS" set "INPUT_FORMAT" = 'com.example.OwnInputFormat' where "SD_ID" =
            (select "SD_ID" from "PARTITIONS" where "TBL_ID" = {table("mixed")} and "PART_NAME" = 'p=1');
    """)
    home = metastore.warehouse / f"{database}.db"
    shutil.copytree(home / "plain", home / "deltas/delta_0000001_0000001_0000")
    (home / "mislabelled/0.txt").write_text("this is no ORC file\n")
    shutil.rmtree(server.data_dir)
    config = tmp_path / "skep.toml"
    config.write_text(f"""
        catalog = "{metastore.url}"
        metastore-principal = "hive/_HOST"
        keytab = "{kdc.keytab("skep/localhost")}"
        principal = "skep/localhost"
        data-dir = "{server.data_dir}"
        hive-port = 10001
    """)
    file = script(
        tmp_path, f"USE {database}", "DROP TABLE plain", "CREATE TABLE plain (b INT)", "FROM hives SELECT a"
    )
    before, calls = snapshot(metastore.warehouse), len(metastore.calls())

    status, findings = check(f"--config={config}", f"--database={database[:-1]}*", file, env=hdfs.env)
    findings = {str(subject).removeprefix(f"{database}."): it for subject, it in findings.items()}
    expected = {
        "acid": (FAILS, "a transactional (ACID) table, which is not supported"),
        "on_acid": (FAILS, "a transactional (ACID) table, which is not supported"),
        "deltas": (FAILS, "a transactional (ACID) table, which is not supported"),
        "hbase": (FAILS, "HBaseHandler"),
        "mislabelled": (FAILS, ""),
        "mixed": (FAILS, ""),
        "on_gone": (FAILS, "TABLE_OR_VIEW_NOT_FOUND"),
        "hives": (FAILS, "no function `in_file`"),
        "4": (FAILS, "no function `in_file`"),
        "logs": (READ_ONLY, "RegexSerDe"),
        "buckets": (READ_ONLY, "Spark"),
    }
    assert verdicts(findings) == {name: verdict for name, (verdict, _) in expected.items()} | dict.fromkeys(
        ["plain", "on_plain", "1", "2", "3"], RUNS
    )
    assert status == 3 and findings["on_plain"]["kind"] == "view"
    for name, (_, cause) in expected.items():
        assert cause in findings[name]["cause"]
    assert "OwnInputFormat" in findings["mixed"]["reason"] and "0.txt" in findings["mislabelled"]["reason"]
    assert "in a view" in findings["4"]["reason"]

    assert snapshot(metastore.warehouse) == before and not server.data_dir.exists()
    methods = {line.partition("\tcmd=")[2].split()[0] for line in metastore.calls()[calls:]}
    assert methods and not [name for name in methods if name.startswith(("create", "alter", "drop", "add"))]
