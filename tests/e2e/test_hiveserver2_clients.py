"""Unmodified HiveServer2 clients against a server without authentication."""

import datetime
from decimal import Decimal

import pytest
from impala import dbapi as impyla
from pyhive import hive

from support.client import Sql
from support.jdbc import Driver, JdbcError, beeline
from support.server import DISTRIBUTED, Server

ENDLESS = "SELECT max(a.id * b.id) FROM range(3000000) a CROSS JOIN range(3000000) b"


def test_each_client_creates_loads_and_queries_a_table_that_outlives_a_restart(tmp_path):
    def with_beeline(*statements):
        done = beeline(f"jdbc:hive2://127.0.0.1:{server.hive_port}/default", *statements, directory=tmp_path)
        assert done.returncode == 0, done.stderr
        lines = done.stdout.splitlines()
        rows = [line.split("\t") for line in lines[lines.index("kind\ttotal") + 1 :]]
        return [(kind, int(total)) for kind, total in rows]

    def with_python(connection, statements):
        with connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()

    clients = {
        "beeline": with_beeline,
        "pyhive": lambda *sql: with_python(hive.connect("127.0.0.1", server.hive_port), sql),
        "impyla": lambda *sql: with_python(
            impyla.connect("127.0.0.1", server.hive_port, auth_mechanism="PLAIN"), sql
        ),
    }
    report = "SELECT kind, sum(amount) AS total FROM {} GROUP BY kind ORDER BY kind"
    totals = [("fig", 7), ("pear", 4), ("plum", 5)]

    with Server(tmp_path, *DISTRIBUTED) as server:
        sales = server.files / "sales.csv"
        sales.write_text("pear,1\nplum,5\npear,3\n")
        for name, run in clients.items():
            before = server.executor_tasks()
            answer = run(
                f"CREATE TABLE {name}_raw (kind STRING, amount INT)"
                " ROW FORMAT DELIMITED FIELDS TERMINATED BY ','",
                f"LOAD DATA LOCAL INPATH '{sales}' INTO TABLE {name}_raw",
                f"CREATE TABLE {name} STORED AS PARQUET AS SELECT * FROM {name}_raw",
                f"INSERT INTO {name} VALUES ('fig', 7)",
                report.format(name),
            )
            assert answer == totals, name
            assert [now > then for now, then in zip(server.executor_tasks(), before)] == [True, True]

        server.restart()
        for name, run in clients.items():
            assert run(report.format(name)) == totals, name


def test_beeline_shows_an_error_without_a_stack_trace_and_fails(standalone, tmp_path):
    url = f"jdbc:hive2://127.0.0.1:{standalone.hive_port}/"
    done = beeline(url, "SELECT * FROM nowhere", directory=tmp_path)
    assert done.returncode != 0
    assert "[TABLE_OR_VIEW_NOT_FOUND]" in done.stderr
    assert "state=42P01" in done.stderr
    assert "\tat " not in done.stderr


@pytest.mark.parametrize("options", [{}, {"auth": "NOSASL"}, {"scheme": "http"}], ids=str)
def test_pyhive_on_each_transport(standalone, options):
    with Sql(standalone.hive_port, "erin", configuration={"skep_test": "bare"}, **options) as sql:
        assert sql("SELECT current_user(), '${skep_test}', 1.50, X'00ff';") == [
            ("erin", "bare", Decimal("1.50"), b"\x00\xff")
        ]
        assert isinstance(sql.cursor.fetch_logs(), list)


@pytest.mark.parametrize(
    "options",
    [{"auth_mechanism": "PLAIN"}, {}, {"use_http_transport": True, "http_path": "cliservice"}],
    ids=str,
)
def test_impyla_on_each_transport(standalone, database, options):
    with impyla.connect("127.0.0.1", standalone.hive_port, **options) as connection:
        cursor = connection.cursor()
        assert cursor.ping()
        cursor.execute(f"CREATE DATABASE {database}")
        assert cursor.fetchall() == []
        cursor.execute("SELECT 1.50, DATE '2020-01-02', TIMESTAMP '2020-01-02 03:04:05.12', NULL")
        moment = datetime.datetime(2020, 1, 2, 3, 4, 5, 120000)
        assert cursor.fetchall() == [(Decimal("1.50"), moment.date(), moment, None)]
        cursor.execute("SELECT if(id % 3 = 0, NULL, id) FROM range(25000) ORDER BY id")
        assert cursor.fetchall() == [(n if n % 3 else None,) for n in range(25000)]
        cursor.close()


@pytest.fixture(scope="module", params=["1.2.1", "4.1.0"])
def driver(request, tmp_path_factory):
    """The oldest and the newest. The tests of Kerberos log in with those between as well."""
    jvm = Driver(request.param, tmp_path_factory.mktemp("jdbc"))
    yield jvm
    jvm.stop()


@pytest.fixture
def jdbc(driver, standalone, database):
    with Sql(standalone.hive_port) as sql:
        sql(f"CREATE DATABASE {database}")
    with driver.connect(f"jdbc:hive2://127.0.0.1:{standalone.hive_port}/{database}?k=conf#v=variable"):
        yield driver


def test_jdbc_takes_the_database_settings_and_variables_from_its_url(jdbc, database):
    assert jdbc.query("SELECT current_database(), '${hiveconf:k}', '${v}'") == [
        [database, "conf", "variable"]
    ]


def test_jdbc_without_sasl(driver, standalone):
    with driver.connect(f"jdbc:hive2://127.0.0.1:{standalone.hive_port}/;auth=noSasl;user=erin"):
        assert driver.query("SELECT 1") == [["1"]]


def test_jdbc_reads_every_type(jdbc):
    values = {
        "true": "true",
        "1Y": "1",
        "2L": "2",
        "CAST(1.1 AS FLOAT)": "1.1",
        "1.50": "1.50",
        "'é'": "é",
        "DATE '2020-01-02'": "2020-01-02",
        "TIMESTAMP '2020-01-02 03:04:05.12'": "2020-01-02 03:04:05.12",
        "array(1, NULL)": "[1,null]",
        "map('k', 1)": '{"k":1}',
        "named_struct('a', 'x')": '{"a":"x"}',
        "NULL": None,
    }
    assert jdbc.query("SELECT " + ", ".join(values)) == [list(values.values())]


def test_jdbc_updates_and_scrolls(jdbc):
    jdbc.call("update", "CREATE TABLE t (n INT)")
    # Drivers before 4 do not ask for the count.
    assert jdbc.call("update", "INSERT INTO t VALUES (1), (2)") == (2 if jdbc.version == "4.1.0" else 0)
    assert jdbc.call("twice", "SELECT n FROM t ORDER BY n") == [["1"], ["2"]]


def test_jdbc_metadata(jdbc, database):
    jdbc.call("update", "CREATE TABLE t (price DECIMAL(10,2)) PARTITIONED BY (day DATE)")
    metadata = jdbc.call("metadata", database)
    assert (metadata["product"], metadata["major"]) == ("Spark SQL", 4)
    assert metadata["schemas"] == [[database, ""]]
    assert [row[1:4] for row in metadata["tables"]] == [[database, "t", "TABLE"]]
    assert [row[3:6] for row in metadata["columns"]] == [
        ["price", "3", "DECIMAL(10,2)"],
        ["day", "91", "DATE"],
    ]
    assert [row[2] for row in metadata["functions"]] == ["concat"]
    assert metadata["catalogs"] == metadata["keys"] == []


def test_jdbc_goes_on_after_an_error_or_a_timeout(jdbc):
    with pytest.raises(JdbcError, match="PARSE_SYNTAX_ERROR") as refused:
        jdbc.query("SELEKT 1")
    assert refused.value.sqlstate == "42601"
    jdbc.call("update", "SET hive.query.timeout.seconds=200ms")
    with pytest.raises(JdbcError, match="QUERY_TIMEOUT|SQLTimeoutException"):
        jdbc.query(ENDLESS)
    jdbc.call("update", "SET hive.query.timeout.seconds=0")
    assert jdbc.query("SELECT 1") == [["1"]]
