"""Tables made with USING jdbc, in a real PostgreSQL and a real MySQL."""

import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from support import flight
from support.client import Sql, SqlError
from support.databases import PASSWORD, MySqlDatabase, PostgresDatabase
from support.maven import maven_artifact
from support.metastore import DRIVER, Metastore
from support.mysql import MySql
from support.postgres import PASSWORD as ADMIN_PASSWORD
from support.server import DISTRIBUTED, Server, free_port, http_get, wait_until

PEOPLE = [(1, "Ann"), (2, "ann"), (3, "ann "), (4, "O'Neil"), (5, None)]
AWKWARD = "it's \\' a \\ \"文\" 😀'); DROP TABLE t; --\n\\.\n\t\r\\N"
AWKWARD_SQL = f"decode(unhex('{AWKWARD.encode().hex()}'), 'utf-8')"


@pytest.fixture(scope="module")
def mysql(tmp_path_factory):
    with MySql(tmp_path_factory.mktemp("mysql")) as server:
        yield server


@pytest.fixture(scope="module")
def allowed(postgres, mysql):
    return [f"--allow-database=127.0.0.1:{server.port}" for server in (postgres, mysql)]


@pytest.fixture(scope="module")
def server(allowed, tmp_path_factory):
    """It has executors, so every test shows that the right plans stay on the coordinator."""
    home = tmp_path_factory.mktemp("jdbc")
    with Server(home, *allowed, *DISTRIBUTED, f"--audit-log={home}/data/state/audit.log") as server:
        yield server


@pytest.fixture
def pg(postgres):
    return PostgresDatabase(postgres)


@pytest.fixture
def my(mysql, database):
    return MySqlDatabase(mysql, database)


@pytest.fixture(params=["pg", "my"])
def remote(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def typed(server, sql, database):
    """Gives rows with their Python types."""
    with flight.connect(server) as connection:
        yield lambda table: flight.rows(connection, f"SELECT * FROM {database}.{table} ORDER BY 1")


def with_people(remote, sql):
    remote("CREATE TABLE people (id INT PRIMARY KEY, name VARCHAR(8) DEFAULT 'nobody')")
    remote("INSERT INTO people VALUES (1, 'Ann'), (2, 'ann'), (3, 'ann '), (4, 'O''Neil'), (5, NULL)")
    sql(f"CREATE TABLE people {remote.using(dbtable='people')}")


def refusal(sql, statement):
    with pytest.raises(SqlError) as failure:
        sql(statement)
    assert PASSWORD not in str(failure.value)
    return str(failure.value)


def types(sql, table):
    return " ".join(row[1] for row in sql(f"DESCRIBE {table}"))


def scan(sql, query):
    return next(line for line in sql(f"EXPLAIN {query}")[0][0].splitlines() if "JdbcScanExec" in line)


def assert_copies_exactly(remote, sql, columns):
    """From the table `kinds` to a Parquet table, and from there to the empty table `again`."""
    sql("CREATE TABLE imported STORED AS PARQUET AS SELECT * FROM kinds")
    sql(f"CREATE TABLE again {remote.using(dbtable='again')}")
    sql("INSERT INTO again SELECT * FROM imported")
    original, copy = (remote(f"SELECT {columns} FROM {name} ORDER BY id") for name in ("kinds", "again"))
    assert copy == original


def test_postgres_types_arrive_and_return_exactly(pg, sql, typed):
    pg(
        """CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN price AS numeric(6,2);
        CREATE TABLE kinds (id smallint, "Big One" bigint, yes boolean, f real, d float8, p price, n numeric,
          c char(4), b bytea, day date, clock timestamp, instant timestamptz, t time, j jsonb, u uuid,
          m mood);
        CREATE TABLE again (LIKE kinds);
        INSERT INTO kinds VALUES (1, -9223372036854775808, true, 0.15625, '-Infinity', 1234.5, 1e-18, 'ab',
          '\\x005cff', '0001-01-01', '9999-12-31 23:59:59.999999', '2024-07-01 00:30:00+00', '23:59:01.5',
          '{"a": [1]}', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'glad');
        INSERT INTO kinds (id, f, d) VALUES (2, 1.2345678, 0.1::float8 + 0.2::float8)"""
    )
    sql(f"CREATE TABLE kinds {pg.using(dbtable='public.kinds')}")
    assert types(sql, "kinds") == (
        "smallint bigint boolean float double decimal(6,2) decimal(38,18) string binary date timestamp "
        "timestamp string string string string"
    )
    assert typed("kinds")[0] == (
        *(1, -(2**63), True, 0.15625, float("-inf"), Decimal("1234.50"), Decimal("1e-18"), "ab", b"\0\\\xff"),
        *(date.min, datetime.max, datetime(2024, 7, 1, 0, 30), "23:59:01.5", '{"a": [1]}'),
        *("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "glad"),
    )
    assert_copies_exactly(pg, sql, "*")


def test_mysql_types_arrive_and_return_exactly(my, sql, typed):
    my(
        """CREATE TABLE kinds (id tinyint unsigned, `Big``One` bigint unsigned, i int unsigned, yes boolean,
          flag bit(1), bits bit(12), f float, d double, p decimal(6,2), wide decimal(65,30), y year,
          c varchar(4) COLLATE utf8mb4_bin, l text CHARSET latin1, b blob, day date, clock datetime(6),
          instant timestamp NULL, t time, j json, m enum('sad', 'glad'));
        CREATE TABLE again LIKE kinds;
        INSERT INTO kinds VALUES (1, 18446744073709551615, 4294967295, true, 1, 2049, 16777215, 1e300, 1234.5,
          0.5, 2024, '文', 'é', x'005cff', '1000-01-01', '9999-12-31 23:59:59.999999', '2024-07-01 00:30:00',
          '-838:59:59', '{"a": [1]}', 'glad');
        INSERT INTO kinds (id, f, flag) VALUES (255, 1.2345678, 0)"""
    )
    sql(f"CREATE TABLE kinds {my.using(dbtable=f'`{my.name}`.kinds')}")
    assert types(sql, "kinds") == (
        "smallint decimal(20,0) bigint boolean boolean bigint float double decimal(6,2) decimal(38,18) "
        "smallint string string binary date timestamp timestamp string string string"
    )
    assert typed("kinds")[0] == (
        *(
            1,
            2**64 - 1,
            2**32 - 1,
            True,
            True,
            2049,
            16777215.0,
            1e300,
            Decimal("1234.50"),
            Decimal("0.5"),
            2024,
        ),
        *("文", "é", b"\0\\\xff", date(1000, 1, 1), datetime.max, datetime(2024, 7, 1, 0, 30), "-838:59:59"),
        *('{"a": [1]}', "glad"),
    )
    plain = "id, `Big``One`, i, yes, d, p, wide, y, c, l, day, clock, instant, t, j, m"
    assert_copies_exactly(my, sql, f"{plain}, flag + 0, bits + 0, f + 0e0, hex(b)")


@pytest.mark.parametrize(
    ("kind", "data_type", "value"),
    [
        ("pg", "numeric(5,2)", "NaN"),
        ("pg", "numeric", "0.0000000000000000001"),
        ("pg", "date", "0044-03-15 BC"),
        ("pg", "timestamp", "infinity"),
        ("my", "tinyint(1)", "2"),
        ("my", "date", "0000-00-00"),
        ("my", "datetime", "2020-00-15 00:00:00"),
    ],
)
def test_a_value_that_does_not_fit_is_an_error_until_declared_as_text(request, sql, kind, data_type, value):
    remote = request.getfixturevalue(kind)
    remote(f"CREATE TABLE t (v {data_type}); INSERT INTO t VALUES ('{value}')")
    sql(f"CREATE TABLE t {remote.using(dbtable='t')}")
    assert "has a value that" in refusal(sql, "SELECT * FROM t")
    sql(f"CREATE TABLE text (v STRING) {remote.using(dbtable='t')}")
    assert sql("SELECT * FROM text") == [(value,)]


def test_mysql_parameters_choose_how_zero_dates_and_tiny_integers_read(my, sql):
    my("CREATE TABLE t (n tinyint(1), day date); INSERT INTO t VALUES (7, '0000-00-00')")
    url = f"{my.url}?tinyInt1isBit=false&zeroDateTimeBehavior=convertToNull&serverTimezone=UTC&useSSL=true"
    sql(f"CREATE TABLE t {my.using(url=url, dbtable='t', driver='com.mysql.cj.jdbc.Driver')}")
    assert sql("SELECT * FROM t WHERE day IS NULL") == [(7, None)]


def test_declared_columns_are_matched_by_name_at_each_use(pg, sql):
    pg("CREATE SCHEMA s; CREATE TABLE s.t (tags int[], n bigint, k text)")
    pg("INSERT INTO s.t VALUES ('{1}', 2, 'x')")
    using = pg.using(url=f"{pg.url}?currentSchema=s", dbtable="t")
    assert "tags has the type integer[]" in refusal(sql, f"CREATE TABLE t {using}")
    assert "cannot be read as date" in refusal(sql, f"CREATE TABLE t (n DATE) {using}")
    sql(f"CREATE TABLE t (k STRING, n TINYINT, tags STRING) {using}")
    assert sql("SELECT * FROM t") == [("x", 2, "{1}")]
    pg("UPDATE s.t SET n = 128; ALTER TABLE s.t DROP k")
    assert "tinyint cannot hold" in refusal(sql, "SELECT n FROM t")
    assert "has no column k" in refusal(sql, "SELECT k FROM t")


def test_instants_show_in_the_sessions_zone(remote, sql):
    instant = "timestamptz" if isinstance(remote, PostgresDatabase) else "timestamp"
    remote(f"CREATE TABLE t (at {instant})")
    remote("INSERT INTO t VALUES ('2024-11-03 05:50:00'), ('2024-11-03 06:10:00')")
    sql(f"CREATE TABLE t {remote.using(dbtable='t')}")
    sql("SET spark.sql.session.timeZone=America/New_York")
    # The clocks went back in between.
    assert sql("SELECT string(at) FROM t WHERE at < '2024-11-03 01:30:00'") == [("2024-11-03 01:10:00",)]
    sql("INSERT OVERWRITE t VALUES (timestamp '2024-07-01 20:00:00')")
    assert remote("SELECT * FROM t")[0].startswith("2024-07-02 00:00:00")


def test_filters_mean_what_they_mean_on_a_copy(remote, sql):
    with_people(remote, sql)
    remote(
        """ALTER TABLE people ADD day date, ADD paid decimal(5,2), ADD yes boolean;
        UPDATE people SET day = '2020-01-02', paid = id * 1.25, yes = id > 2 WHERE id < 5"""
    )
    sql(f"CREATE TABLE t {remote.using(dbtable='people')}")
    sql("CREATE TABLE copy STORED AS PARQUET AS SELECT * FROM t")
    pushed = ["name = 'ann'", 'name = "O\'Neil"', "name IN ('ann', 'a', 'b', 'c', 'd')", "name IS NULL"]
    pushed += ["id > 3 OR paid <= 1.25", "id NOT IN (1, 2, 7, 8, 9)", "day >= '2020-01-02'", "yes", "NOT yes"]
    kept = ["name <> 'ann'", "name > 'Z'", "name LIKE 'a%'", "name = '😀'", "id = 1 OR name < 'a'"]
    kept += [r"name = '\\\' OR 1 = 1 -- '", "name NOT IN ('ann', 'a', 'b', 'c', 'd')"]
    for condition in pushed + kept:
        query = f"SELECT id FROM {{}} WHERE {condition} ORDER BY id"
        assert sql(query.format("t")) == sql(query.format("copy")), condition
        assert ("where=" in scan(sql, query.format("t"))) == (condition in pushed), condition
    assert scan(sql, "SELECT name FROM t LIMIT 2").endswith("columns=[name], limit=2")
    assert len(sql("SELECT name FROM t LIMIT 2")) == 2
    assert sql("SELECT count(*) FROM t") == [(5,)]
    assert sql("SELECT count(*) FROM t JOIN copy USING (name)") == [(4,)]


def test_ranges_hold_every_row_once_and_have_a_connection_each(remote, sql):
    remote("CREATE TABLE t (id int PRIMARY KEY, n decimal(9,2), day date, at timestamp(3) NULL)")
    sql(f"CREATE TABLE t {remote.using(dbtable='t')}")
    assert sql("SELECT * FROM t") == []
    sql(
        """INSERT INTO t SELECT id * 100, nullif(id, 7) / 4 - 50, date_add('2020-01-01', int(nullif(id, 8))),
        timestamp_millis(1600000000000 + nullif(id, 9) * 500) FROM range(500)"""
    )
    assert scan(sql, "SELECT * FROM t").endswith("key=id, ranges=4")
    session = "pg_backend_pid()" if isinstance(remote, PostgresDatabase) else "connection_id()"
    for options in [
        {"partitionColumn": "id"},
        {"partitionColumn": "N", "lowerBound": 0, "upperBound": 10, "numPartitions": 5},
        {"partitionColumn": "day", "lowerBound": "2020-06-01", "numPartitions": 3},
        {"partitionColumn": "at", "numPartitions": 2},
    ]:
        using = remote.using(dbtable=f"(SELECT t.*, {session} AS who FROM t) AS q", **options)
        sql(f"CREATE OR REPLACE TEMPORARY VIEW v {using}")
        found = sql("SELECT count(*), count(DISTINCT id), count(DISTINCT who) FROM v")
        assert found == [(500, 500, options.get("numPartitions", 4))], options
    assert sql("SELECT count(id), sum(id) FROM t WHERE id >= 100") == [(499, sum(range(500)) * 100)]
    wait_until(lambda: not remote.sessions(), "the connections to close")


def test_postgres_ranges_share_one_snapshot(pg, sql):
    """The search for bounds waits at a sequence, which no snapshot hides, while every row changes."""
    pg("CREATE TABLE t AS SELECT generate_series(1, 8) AS id")
    pg(
        """CREATE FUNCTION passed() RETURNS bool LANGUAGE plpgsql AS $$ BEGIN
          WHILE pg_sequence_last_value('opened') IS NULL LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN true;
        END $$; CREATE SEQUENCE opened"""
    )
    sql(f"CREATE TABLE t {pg.using(query='SELECT id FROM t WHERE passed()', partitionColumn='id')}")
    sql.cursor.execute("SELECT id FROM t ORDER BY id", async_=True)
    wait_until(lambda: any("MIN(" in statement for statement in pg.sessions()), "the search for bounds")
    pg("UPDATE t SET id = id + 100; SELECT nextval('opened')")
    wait_until(lambda: sql.cursor.poll().operationState == 2, "the query to finish")
    assert sql.cursor.fetchall() == [(n,) for n in range(1, 9)]


def test_a_query_is_read_and_cannot_write(remote, sql):
    with_people(remote, sql)
    query = "SELECT sum(id * 1.5) AS total, count(name) AS named FROM people -- all of them"
    sql(f"CREATE TEMPORARY VIEW v {remote.using(query=query).replace('jdbc ', 'org.apache.spark.sql.jdbc ')}")
    assert sql("SELECT * FROM v") == [(Decimal("22.5"), 4)]
    assert types(sql, "v") == f"decimal(38,{18 if isinstance(remote, PostgresDatabase) else 1}) bigint"
    assert "cannot be written to" in refusal(sql, "INSERT INTO v VALUES (1, 1)")
    sql("DROP VIEW v")
    several = "people; DELETE FROM people; SELECT * FROM people"
    assert "FAILED_JDBC" in refusal(sql, f"CREATE TABLE t {remote.using(dbtable=several)}")
    assert remote("SELECT count(*) FROM people") == ["5"]


def test_cancelling_stops_the_statement_in_the_database(remote, sql):
    sleep = "pg_sleep(600)::text" if isinstance(remote, PostgresDatabase) else "sleep(600)"
    sql(f"CREATE TABLE slow {remote.using(query=f'SELECT {sleep} AS nap')}")
    sql.cursor.execute("SELECT * FROM slow", async_=True)
    wait_until(
        lambda: any("nap" in it and "1 = 0" not in it for it in remote.sessions()), "the query to start"
    )
    sql.cursor.cancel()
    wait_until(lambda: not remote.sessions(), "the query to stop")


def test_a_result_is_read_only_as_fast_as_it_is_fetched(pg, sql):
    endless = "SELECT generate_series(1, 2000000000) AS n, repeat('x', 1000) AS padding"
    sql(f"CREATE TEMPORARY TABLE t {pg.using(query=endless)}")
    sql.cursor.execute("SELECT * FROM t")
    assert sql.cursor.fetchone()[0] == 1
    sql.cursor.close()
    wait_until(lambda: not pg.sessions(), "the query to stop")


def test_insert_appends_overwrites_and_leaves_defaults(remote, sql):
    with_people(remote, sql)
    sql("CREATE TABLE local AS SELECT 6 AS id, 'Eve' AS name")
    sql("INSERT INTO people SELECT * FROM local")
    sql("INSERT INTO people (id) VALUES (7)")
    assert sql("SELECT * FROM people ORDER BY id") == [*PEOPLE, (6, "Eve"), (7, "nobody")]
    sql("INSERT OVERWRITE TABLE people SELECT id * 10, name FROM people WHERE id > 5")
    assert remote("SELECT * FROM people ORDER BY id") == ["60|Eve", "70|nobody"]
    sql("DROP TABLE people PURGE")
    assert remote("SELECT count(*) FROM people") == ["2"]


def test_a_client_can_ingest_and_bind_rows(pg, server, sql, database):
    with_people(pg, sql)
    with flight.connect(server) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("people", pa.table({"ID": [6]}), "append", db_schema_name=database)
        cursor.executemany(f"INSERT INTO {database}.people VALUES (?, ?)", [(7, "Eve"), (8, None)])
    assert pg("SELECT * FROM people WHERE id > 5 ORDER BY id") == ["6|nobody", "7|Eve", "8|"]


def test_a_table_follows_a_rename_and_leaves_with_its_database(pg, sql, database):
    with_people(pg, sql)
    sql("ALTER TABLE people RENAME TO folk")
    sql("CREATE VIEW named AS SELECT * FROM folk WHERE name IS NOT NULL")
    assert sql("SELECT * FROM named WHERE id IN (SELECT max(id) - 1 FROM folk)") == [(4, "O'Neil")]
    sql(f"DROP DATABASE {database} CASCADE")
    assert pg("SELECT count(*) FROM people") == ["5"]


def test_mysqls_default_login_needs_tls(my, sql):
    using = my.using(url=f"{my.url}?useSSL=false", query="SELECT 1 AS n")
    assert "only over TLS" in refusal(sql, f"CREATE TABLE t {using}")
    using = my.using(sslMode="VERIFY_CA", query="SELECT 1 AS n")
    assert "certificate" in refusal(sql, f"CREATE TABLE t {using}")


def test_a_postgres_view_is_written_with_insert(pg, sql):
    pg("CREATE TABLE t (s text, b bytea, j json, yes bool); CREATE VIEW v AS SELECT * FROM t")
    sql(f"CREATE TABLE v {pg.using(dbtable='v', batchsize=2)}")
    sql(f"INSERT INTO v SELECT {AWKWARD_SQL}, unhex('005c27'), '[]', id > 0 FROM range(3)")
    assert sql("SELECT s, hex(b), j, count(*), count_if(yes) FROM v GROUP BY 1, 2, 3") == [
        (AWKWARD, "005C27", "[]", 3, 2)
    ]
    assert "the character NUL" in refusal(sql, "INSERT INTO v (s) SELECT decode(unhex('00'), 'utf-8')")


def test_a_failed_export_changes_nothing(remote, sql):
    with_people(remote, sql)
    sql("ALTER TABLE people SET SERDEPROPERTIES (batchsize = 10)")
    for row, message in [
        ("least(id, 98), 'twice'", "uplicate"),
        ("id, if(id = 99, 'far too long', 'short')", "too long"),
        ("id, if(id = 99, raise_error('no more'), 'fine')", "no more"),
    ]:
        assert message in refusal(sql, f"INSERT OVERWRITE people SELECT {row} FROM range(100)")
    sql("CREATE TABLE local (id INT, name STRING)")
    both = "FROM people INSERT INTO local SELECT id, name INSERT OVERWRITE TABLE people SELECT id, 'x'"
    assert "Run it alone" in refusal(sql, both)
    assert sql("SELECT * FROM people ORDER BY id") == PEOPLE


def test_an_export_is_refused_where_the_database_would_round(remote, sql):
    remote("CREATE TABLE t (n decimal(5,1), at timestamp(0) NULL)")
    sql(f"CREATE TABLE t (n DECIMAL(6,2), at TIMESTAMP) {remote.using(dbtable='t')}")
    assert "more than 1 digits" in refusal(sql, "INSERT INTO t (n) VALUES (1.25)")
    assert "more than 0 digits" in refusal(sql, "INSERT INTO t (at) VALUES ('2020-01-01 00:00:00.5')")
    sql("INSERT INTO t VALUES (1.20, '2020-01-01 00:00:01')")
    assert remote("SELECT * FROM t") == ["1.2|2020-01-01 00:00:01"]


def test_an_engine_without_transactions_is_only_read(my, sql):
    my("CREATE TABLE t (n int) ENGINE = MyISAM; INSERT INTO t VALUES (1)")
    sql(f"CREATE TABLE t {my.using(dbtable='t', url=my.url.replace('mysql', 'mariadb'))}")
    assert "t is MyISAM" in refusal(sql, "INSERT OVERWRITE t VALUES (2)")
    assert sql("SELECT * FROM t") == [(1,)]


def test_create_as_select_makes_the_table_only_with_all_its_rows(remote, sql, typed):
    create = f"CREATE TABLE made {remote.using(dbtable='made')} AS SELECT"
    assert "no more" in refusal(sql, f"{create} id, if(id = 9, raise_error('no more'), '') s FROM range(10)")
    assert "cannot be exported" in refusal(sql, f"{create} array(1) AS a")
    assert (remote.tables(), sql("SHOW TABLES")) == ([], [])
    sql(
        f"{create} 1Y AS `a\"``b`, true t, 1.50 n, {AWKWARD_SQL} s, timestamp '2020-01-02 03:04:05.678901' at"
    )
    assert typed("made") == [(1, True, Decimal("1.50"), AWKWARD, datetime(2020, 1, 2, 3, 4, 5, 678901))]
    sql("DROP TABLE made")
    assert "already has a table made" in refusal(sql, f"{create} 1 AS n")
    assert remote.tables() == ["made"]


def test_what_cannot_be_honoured_is_refused_by_name(pg, sql, files):
    with_people(pg, sql)
    for options, message in [
        ({"sessionInitStatement": "SELECT 1"}, "sessionInitStatement"),
        ({"queryTimeout": 5}, "queryTimeout"),
        ({"numPartitions": 0}, "numPartitions"),
        ({"partitionColumn": "name"}, "partitionColumn name"),
        ({"partitionColumn": "id", "lowerBound": "1 OR true"}, "lowerBound"),
        ({"query": "SELECT 1"}, "either the option dbtable"),
        ({"user": None}, "option user"),
        ({"url": "jdbc:oracle:thin:@127.0.0.1"}, "jdbc:postgresql://"),
        ({"url": f"{pg.url}?host={files}"}, "option host"),
        ({"url": f"{pg.url}?sslrootcert={files}/ca"}, "option sslrootcert"),
        ({"url": f"{pg.url}?allowLoadLocalInfile=true"}, "option allowLoadLocalInfile"),
        ({"url": f"{pg.url}?sslmode=require"}, "does not support TLS"),
        ({"url": f"jdbc:postgresql://{str(files).replace('/', '%2F')}/x"}, "with one host"),
        ({"url": f"jdbc:postgresql://{pg.address},{pg.address}/x"}, "with one host"),
        ({"url": f"{pg.url};password={PASSWORD}"}, "with one host"),
        ({"url": pg.url.replace("127.0.0.1", "localhost")}, "--allow-database localhost:"),
        ({"password": "wrong"}, "authentication failed"),
    ]:
        assert message in refusal(sql, f"CREATE TABLE t {pg.using(dbtable='people', **options)}")
    for statement, message in [
        (f"CREATE TABLE t {pg.using(dbtable='people')} PARTITIONED BY (id)", "PARTITIONED BY"),
        (f"LOAD DATA INPATH '{files}' INTO TABLE people", "has no files"),
        ("TRUNCATE TABLE people", "has no files"),
        ("ALTER TABLE people ADD COLUMNS (more INT)", "can be altered"),
    ]:
        assert message in refusal(sql, statement)


def test_the_allow_list_holds_for_tables_that_exist(pg, allowed, tmp_path):
    with Server(tmp_path, *allowed) as server, server.session() as sql:
        with_people(pg, sql)
    with Server(tmp_path) as server, server.session() as sql:
        for statement in ["SELECT * FROM people", "INSERT INTO people VALUES (9, 'x')"]:
            assert f"--allow-database {pg.address}" in refusal(sql, statement)
        sql("DROP TABLE people")


def test_the_servers_own_login_is_never_used(pg, allowed, tmp_path):
    (tmp_path / "pgpass").write_text(f"*:*:*:*:{ADMIN_PASSWORD}\n")
    (tmp_path / "pgpass").chmod(0o600)
    env = {"PGPASSWORD": ADMIN_PASSWORD, "PGPASSFILE": f"{tmp_path}/pgpass", "PGPORT": str(free_port())}
    with Server(tmp_path, *allowed, env=env) as server, server.session() as sql:
        using = pg.using(query="SELECT 1 AS n", user="skep", password=None)
        assert "authentication failed" in refusal(sql, f"CREATE TABLE t {using}")
        with_people(pg, sql)
    with Server(tmp_path, *allowed, env={"PGSSLKEY": f"{tmp_path}/key"}) as server, server.session() as sql:
        assert "started with PGSSLKEY" in refusal(sql, "SELECT * FROM people")


def test_the_password_is_never_shown(pg, server, sql):
    with_people(pg, sql)
    for name, url in [
        ("after", f"{pg.url}?user={pg.name}&PassWord={PASSWORD}"),
        ("before", pg.url.replace("//", f"//{pg.name}:{PASSWORD}@")),
    ]:
        sql(f"CREATE TABLE {name} {pg.using(url=url, dbtable='people', user=None, password=None)}")
    sql(f"CREATE TEMPORARY VIEW v {pg.using(dbtable='people')}")
    shown = []
    for name in ["people", "after", "before", "v"]:
        shown += sql(f"SHOW CREATE TABLE {name}")
        assert "(redacted)" in shown[-1][0]
        for statement in ["DESCRIBE FORMATTED", "SHOW TBLPROPERTIES", "EXPLAIN EXTENDED SELECT * FROM"]:
            shown += sql(f"{statement} {name}")
        shown += sql(f"EXPLAIN ANALYZE SELECT * FROM {name}")
    sql("CREATE TABLE alike LIKE people")
    assert sql("SELECT * FROM alike") == []
    shown += sql("SHOW TABLE EXTENDED LIKE '*'")
    for schema in ["system", "information_schema"]:
        for table in sql(f"SHOW TABLES IN {schema}"):
            shown += sql(f"SELECT * FROM {schema}.{table[-2]}")
    shown += [server.log(), server.audit(), http_get(server.http_address, "/metrics")]
    assert "USING jdbc" in str(server.audit())
    assert PASSWORD not in str(shown)


def test_grants_apply_and_a_stored_password_stays_with_its_options(pg, allowed, kdc, kinit, tmp_path):
    flags = [*kdc.flags("skep/127.0.0.1"), "--sasl-qop=auth", "--admin=alice", *allowed]
    with Server(tmp_path, *flags, env=kdc.env) as server:

        def session(name):
            kinit(name)
            return Sql(server.hive_port, auth="KERBEROS", kerberos_service_name="skep")

        alice, bob = session("alice"), session("bob")
        with_people(pg, alice)
        pg("CREATE TABLE spies AS SELECT 7 AS id, 'Bond' AS name")
        assert "lacks SELECT" in refusal(bob, "SELECT id FROM people")
        alice("GRANT SELECT (id) ON TABLE people TO USER bob")
        assert bob("SELECT max(id) FROM people") == [(5,)]
        for statement in ["SELECT name FROM people", "EXPLAIN ANALYZE SELECT id FROM people"]:
            assert "lacks SELECT" in refusal(bob, statement)
        assert "lacks INSERT" in refusal(bob, "INSERT INTO people VALUES (6, 'Bob')")
        alice("GRANT SELECT, INSERT, ALTER ON TABLE people TO USER bob")
        assert "lacks DELETE" in refusal(bob, "INSERT OVERWRITE people VALUES (6, 'Bob')")

        alter = "ALTER TABLE people SET SERDEPROPERTIES"
        for change in ["DBTABLE = 'spies'", f"url = '{pg.url}?sslmode=disable'", "currentSchema = 'other'"]:
            assert "Set the option password too" in refusal(bob, f"{alter} ({change})")
        assert "authentication failed" in refusal(bob, f"{alter} (dbtable = 'spies', PASSWORD = 'guess')")
        bob("ALTER TABLE people SET TBLPROPERTIES (dbtable = 'spies')")
        bob(f"{alter} (numPartitions = 2)")
        assert bob("SELECT * FROM people ORDER BY id") == PEOPLE
        alice(f"{alter} (dbtable = 'spies', password = '{PASSWORD}')")
        assert bob("SELECT * FROM people") == [(7, "Bond")]


def test_a_check_changes_nothing_in_the_database(remote, allowed, tmp_path):
    remote("CREATE TABLE t (n int); INSERT INTO t VALUES (1)")
    statements = [
        f"CREATE TABLE t {remote.using(dbtable='t')}",
        "INSERT OVERWRITE t VALUES (2)",
        f"CREATE TABLE made {remote.using(dbtable='made')} AS SELECT * FROM t",
        f"CREATE TABLE lost {remote.using(dbtable='lost')}",
    ]
    (tmp_path / "job.sql").write_text(";\n".join(statements))
    done = flight.skep(
        "check", "--format=json", f"--data-dir={tmp_path}/data", *allowed, tmp_path / "job.sql"
    )
    verdicts = [json.loads(line)["verdict"] for line in done.stdout.splitlines()]
    assert verdicts == ["will run", "will run", "will run", "will not run"], done
    assert PASSWORD not in done.stdout + done.stderr
    assert (remote.tables(), remote("SELECT * FROM t")) == (["t"], ["1"])


def test_spark_and_skep_read_each_others_tables(pg, postgres, allowed, tmp_path):
    pg("CREATE TABLE t (id int, paid numeric(5,2), name text); INSERT INTO t VALUES (1, 2.5, 'Ann')")
    (driver,) = maven_artifact(DRIVER.replace(":", "-"), DRIVER).glob("*.jar")
    with (
        Metastore(tmp_path / "metastore", postgres, "2.3.10") as metastore,
        metastore.spark(tmp_path, "alice", {"spark.driver.extraClassPath": str(driver)}) as spark,
        Server(tmp_path / "skep", *metastore.flags(), *allowed) as server,
        server.session() as sql,
    ):
        sql(f"CREATE TABLE ours {pg.using(dbtable='t')}")
        spark(f"CREATE TABLE theirs {pg.using(dbtable='t', driver='org.postgresql.Driver')}")
        sql("INSERT INTO theirs SELECT id + 1, paid * 2, upper(name) FROM theirs")
        assert spark("SELECT id, string(paid), name FROM ours ORDER BY id") == [
            (1, "2.50", "Ann"),
            (2, "5.00", "ANN"),
        ]
        assert PASSWORD not in str(sql("DESCRIBE FORMATTED theirs"))
        sql("DROP TABLE theirs")
    assert pg.tables() == ["t"]
