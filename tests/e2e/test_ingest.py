"""Bulk ingestion over Flight SQL, through ADBC and pandas."""

import datetime
import decimal
import threading
from concurrent.futures import ThreadPoolExecutor

import adbc_driver_manager as adbc
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import flight

from support.certificates import Authority
from support.flight import SESSION_OPTION, Calls, command, connect, message, rows, skep, url
from support.server import Server, wait_until

HIVES = pa.table({"Id": [1, 2], "site": ["orchard", "two\nlines"]})
ALL = "SELECT * FROM hives ORDER BY 1"


@pytest.fixture
def connection(server, sql, database):
    with connect(server) as connection:
        connection.adbc_connection.set_options(**{f"{SESSION_OPTION}schema": database})
        yield connection


def ingest(connection, data, mode, table="hives", **options):
    with connection.cursor() as cursor:
        return cursor.adbc_ingest(table, data, mode, **options)


def test_the_four_modes(connection, sql):
    with pytest.raises(adbc.Error, match="TABLE_OR_VIEW_NOT_FOUND"):
        ingest(connection, HIVES, "append")
    assert ingest(connection, HIVES, "create") == 2
    with pytest.raises(adbc.Error, match="ALREADY_EXISTS"):
        ingest(connection, HIVES, "create")
    assert ingest(connection, pa.table({"site": ["heath"], "id": pa.array([3], pa.int8())}), "append") == 1
    assert ingest(connection, pa.table({"id": [4]}), "create_append") == 1
    assert sql(ALL) == [(1, "orchard"), (2, "two\nlines"), (3, "heath"), (4, None)]
    assert ingest(connection, pa.table({"weight": [1.5]}), "replace") == 1
    assert sql("SELECT weight FROM hives") == sql(ALL) == [(1.5,)]
    for mode in ["create_append", "replace"]:
        assert ingest(connection, HIVES.to_batches()[0].slice(0, 0), mode, table=f"by_{mode}") == 0
        assert [row[:2] for row in sql(f"DESCRIBE by_{mode}")] == [("id", "bigint"), ("site", "string")]


def test_a_temporary_table_is_the_sessions_own(connection, sql):
    sql("CREATE TABLE hives AS SELECT 'shared' AS whose")
    for mode, count in [("create_append", 2), ("append", 4), ("replace", 2)]:
        ingest(connection, HIVES, mode, temporary=True)
        assert len(rows(connection, ALL)) == count
    assert sql(ALL) == [("shared",)]


def test_many_batches_go_to_their_partitions(server, sql, database):
    sql("CREATE TABLE hives (id INT) PARTITIONED BY (p INT) STORED AS ORC")
    data = pa.table({"p": [n % 3 for n in range(90_000)], "id": range(90_000)})
    with connect(server) as connection:
        assert ingest(connection, data.to_reader(20_000), "append", db_schema_name=database) == 90_000
    assert sql("SELECT count(*), sum(id), sum(p) FROM hives") == [(90_000, sum(range(90_000)), 90_000)]
    assert sql("SHOW PARTITIONS hives") == [("p=0",), ("p=1",), ("p=2",)]


def test_arrows_types(connection):
    noon, price = datetime.datetime(2024, 5, 1, 12), decimal.Decimal("1.50")
    cases = [
        (pa.array([255], pa.uint8()), 255),
        (pa.array([2**63 - 1], pa.uint64()), 2**63 - 1),
        (pa.array(["蜂"], pa.large_string()), "蜂"),
        (pa.array(["a"]).dictionary_encode(), "a"),
        (pa.array([b"\x00\xff"]), b"\x00\xff"),
        (pa.array([price]), price),
        (pa.array([noon], pa.timestamp("ns")), noon),
        (pa.array([noon], pa.timestamp("s", "UTC")), noon.replace(hour=20)),
        (pa.array([noon.date()]), noon.date()),
        (pa.array([noon.time()]), "12:00:00"),
        (pa.array([[1, None]], pa.large_list(pa.int32())), [1, None]),
        (pa.array([{"a": 1, "b": ["x"]}]), {"a": 1, "b": ["x"]}),
        (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64())), [("k", 1)]),
        (pa.nulls(1), None),
    ]
    rows(connection, "SET TIME ZONE 'Asia/Shanghai'")
    data = pa.table({f"c{index}": array for index, (array, _) in enumerate(cases)})
    for mode in ["create", "append"]:
        ingest(connection, data, mode)
    assert rows(connection, ALL) == [tuple(value for _, value in cases)] * 2


def test_a_failure_leaves_the_table_as_it_was(connection, sql):
    sql("CREATE TABLE hives (id TINYINT) STORED AS ORC")
    sql("INSERT INTO hives VALUES (7)")
    sql("CREATE VIEW seen AS SELECT 1")
    late = pa.table({"id": [1] * 50_000 + [300]}).to_reader(1000)
    for data, mode, table, text in [
        (late, "append", "hives", "CAST_OVERFLOW"),
        (pa.table({"id": pa.array([2**63], pa.uint64())}), "replace", "hives", "does not fit BIGINT"),
        (pa.table({"di": [1]}), "append", "hives", "not among its columns"),
        (pa.table({"id": [1], "ID": [2]}), "replace", "hives", "two columns"),
        (pa.table({"id": [datetime.timedelta(1)]}), "replace", "hives", "no table can store"),
        (HIVES, "replace", "seen", "DROP it first"),
        (HIVES, "create", "../up", "cannot name a table"),
    ]:
        with pytest.raises(adbc.Error, match=text):
            ingest(connection, data, mode, table)
    assert sql(ALL) == [(7,)]
    assert len(sql("SHOW TABLES")) == 2


def test_a_client_that_gives_up_writes_nothing(server, sql, database):
    sql("CREATE TABLE hives (id BIGINT, site STRING) STORED AS ORC")

    def states():
        return sql(f"SELECT state FROM system.statements WHERE statement = 'INGEST INTO {database}.hives'")

    def batches():
        yield from HIVES.to_batches()
        wait_until(states, "the ingest")
        raise OSError("the source broke")

    with connect(server) as connection, pytest.raises(Exception, match="the source broke"):
        source = pa.RecordBatchReader.from_batches(HIVES.schema, batches())
        ingest(connection, source, "append", db_schema_name=database)
    wait_until(lambda: states() in ([("failed",)], [("cancelled",)]), "the end")
    assert sql(ALL) == []


def test_malformed_requests(server, sql, database):
    sql("CREATE TABLE hives (line STRING)")
    calls = Calls(server)
    with pytest.raises(pa.ArrowInvalid, match="if the table is missing"):
        calls.put("CommandStatementIngest", b"", "hives", parameters=HIVES)
    load = f"LOAD DATA LOCAL INPATH 'x' INTO TABLE {database}.hives"
    for option, value, name, text in [
        ("format", "orc", "a", "ingest option 'format'"),
        ("skep.load", "SELECT 1", "a", "Only LOAD DATA LOCAL"),
        ("skep.load", load, "../a", "without a directory"),
    ]:
        # The options are field 1000.
        request = b"\xc2\x3e" + message(message(option, value))[1:]
        any_command = command("CommandStatementIngest")[:-2] + message(None, request)
        piece = pa.table({"name": [name], "bytes": [b"1\n"]})
        with pytest.raises(pa.ArrowException, match=text):
            writer, replies = calls.client.do_put(
                flight.FlightDescriptor.for_command(any_command), piece.schema
            )
            with writer:
                writer.write(piece)
                writer.done_writing()
                replies.read()
    assert sql(ALL) == []


def test_pandas(connection, database):
    rows(connection, "SET spark.sql.ansi.doubleQuotedIdentifiers=true")
    frame = pd.DataFrame(
        {
            "id": [1, 2],
            "site": ["蜂巢", None],
            "weight": [1.5, None],
            "seen": pd.to_datetime(["2024-05-01 12:00:00", None]).as_unit("us"),
        }
    )
    for if_exists, copies in [("fail", 1), ("append", 2), ("replace", 1)]:
        assert frame.to_sql("hives", connection, schema=database, if_exists=if_exists, index=False) == 2
        assert len(pd.read_sql_table("hives", connection, schema=database)) == 2 * copies
    pd.testing.assert_frame_equal(pd.read_sql_query(ALL, connection), frame)


def test_privileges_are_those_of_the_same_statements(tmp_path):
    users = tmp_path / "users"
    users.mkdir()
    for name in ["ann", "bob"]:
        (users / name).write_text("secret")
    (tmp_path / "file").write_text("3\n")
    authority = Authority(tmp_path / "tls")
    ca = authority.certificate
    with (
        Server(tmp_path / "server", f"--password-dir={users}", "--admin=ann", *authority.flags()) as server,
        connect(server, {"username": "ann", "password": "secret"}, ca) as ann,
        connect(server, {"username": "bob", "password": "secret"}, ca) as bob,
    ):

        def upload():
            load = f"LOAD DATA LOCAL INPATH '{tmp_path}/file' INTO TABLE hives"
            return skep(
                "sql",
                "-u",
                url(server, tls=True),
                f"--tls-ca={ca}",
                "-n",
                "bob",
                "-w",
                users / "bob",
                "-e",
                load,
            )

        rows(ann, "CREATE TABLE hives (id INT)")
        ids = HIVES.select(["Id"])
        for mode, table, need in [("create", "other", "CREATE"), ("append", "hives", "INSERT")]:
            with pytest.raises(adbc.Error, match=f"bob lacks {need}"):
                ingest(bob, ids, mode, table)
        assert "bob lacks INSERT" in upload().stderr
        rows(ann, "GRANT INSERT ON TABLE hives TO USER bob")
        assert ingest(bob, ids, "append") == 2
        assert upload().returncode == 0
        with pytest.raises(adbc.Error, match="bob lacks ALTER"):
            ingest(bob, ids, "replace")
        assert rows(ann, ALL) == [(1,), (2,), (3,)]
        outcomes = [
            line["outcome"] for line in server.audit() if line.get("statement") == "INGEST INTO hives"
        ]
        assert outcomes == ["refused", "ok", "refused"]


def test_a_nested_value_that_does_not_fit_is_refused(connection, sql):
    for kind, value in [(pa.large_list(pa.uint64()), [2**63]), (pa.struct({"n": pa.uint64()}), {"n": 2**63})]:
        with pytest.raises(adbc.Error, match="does not fit"):
            ingest(connection, pa.table({"v": pa.array([value], kind)}), "create")
    assert sql("SHOW TABLES") == []


def test_an_instant_gets_the_same_clock_in_every_container(connection, sql):
    instant = pa.array([0], pa.timestamp("us", "UTC"))
    columns = {
        "plain": instant,
        "coded": instant.dictionary_encode(),
        "large": pa.LargeListArray.from_arrays([0, 1], instant),
        "fixed": pa.FixedSizeListArray.from_arrays(instant, 1),
    }
    rows(connection, "SET spark.sql.session.timeZone=Asia/Tokyo")
    ingest(connection, pa.table(columns), "create")
    hours = "SELECT hour(plain), hour(coded), hour(large[0]), hour(fixed[0]) FROM hives"
    assert rows(connection, hours) == [(9, 9, 9, 9)]


def test_a_few_bytes_that_stand_for_too_many_values_are_refused(connection, sql):
    most = 2**31 - 1
    run = pa.RunEndEncodedArray.from_arrays(pa.array([most], pa.int32()), pa.array([7]))
    with pytest.raises(adbc.Error, match="The column v"):
        ingest(connection, pa.table({"v": pa.ListArray.from_arrays([0, most], run)}), "create")
    assert sql("SHOW TABLES") == []


def test_one_users_uploads_are_bounded(tmp_path):
    go_on = threading.Event()

    def batches():
        yield from HIVES.to_batches()
        go_on.wait()

    def upload(data, table):
        with connect(server) as connection:
            return ingest(connection, data, "create", table)

    with Server(tmp_path) as server, server.session() as sql, ThreadPoolExecutor(16) as pool:
        try:
            sources = [pa.RecordBatchReader.from_batches(HIVES.schema, batches()) for _ in range(16)]
            held = [pool.submit(upload, source, f"t{number}") for number, source in enumerate(sources)]
            begun = "SELECT count(*) FROM system.statements WHERE statement LIKE 'INGEST%'"
            wait_until(lambda: sql(begun) == [(16,)], "the uploads")
            with pytest.raises(adbc.Error, match="16 from one user"):
                upload(HIVES, "more")
        finally:
            go_on.set()
        assert [done.result() for done in held] == [2] * 16
        assert upload(HIVES, "more") == 2
