"""Parquet and ORC files whose names, types or timestamps are not what the table declares."""

import datetime
import decimal

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

from support.client import SqlError

WRITERS = {"parquet": pyarrow.parquet.write_table, "orc": pyarrow.orc.write_table}
both_formats = pytest.mark.parametrize("stored_as", WRITERS)


@pytest.fixture
def folder(server, database):
    path = server.files / database
    path.mkdir()
    return path


@pytest.fixture
def declare(sql, folder):
    """Writes each Arrow table as a file with no extension, and declares the table `t` over them."""

    def declare(stored_as, columns, *tables, **options):
        for number, table in enumerate(tables):
            WRITERS[stored_as](table, folder / f"00000{number}_0", **options)
        sql(f"CREATE EXTERNAL TABLE t ({columns}) STORED AS {stored_as} LOCATION '{folder}'")

    return declare


@both_formats
def test_names_match_in_any_case(sql, declare, stored_as):
    declare(
        stored_as,
        "col string, s struct<inner:int>",
        pa.table({"COL": ["apple", "pear"], "S": [{"INNER": 1}, None]}),
    )
    assert sql("SELECT col, s.inner FROM t WHERE col LIKE 'app%'") == [("apple", 1)]
    assert sql("SELECT count(col), min(col) FROM t") == [(2, "apple")]


@both_formats
def test_two_columns_that_match_are_an_error(sql, declare, stored_as):
    declare(stored_as, "col int, other int", pa.table({"COL": [1], "Col": [2], "other": [3]}))
    with pytest.raises(SqlError, match="000000_0: its columns COL and Col both match col"):
        sql("SELECT col FROM t")
    assert sql("SELECT other FROM t") == [(3,)]


def test_orc_without_names_goes_by_position(sql, declare):
    declare(
        "orc",
        "id int, name string",
        pa.table({"_col0": [1], "_col1": ["a"]}),
        pa.table({"name": ["b"], "id": [2]}),
    )
    assert sql("SELECT id, name FROM t ORDER BY id") == [(1, "a"), (2, "b")]
    assert sql("SELECT id FROM t WHERE name = 'a'") == [(1,)]


@both_formats
def test_added_reordered_and_widened_columns(sql, declare, stored_as):
    old = pa.table(
        {"x": pa.array([0.5], pa.float32()), "n": pa.array([1], pa.int16()), "s": [{"b": 7}], "gone": [9]}
    )
    new = pa.table({"n": [2**40], "x": [1.5], "s": [{"a": "y", "b": 8}], "added": ["new"]})
    declare(stored_as, "n bigint, x double, s struct<a:string,b:int>, added string", old, new)
    assert sql("SELECT n, x, s.a, s.b, added FROM t ORDER BY n") == [
        (1, 0.5, None, 7, None),
        (2**40, 1.5, "y", 8, "new"),
    ]
    assert sql("SELECT n FROM t WHERE added IS NULL AND n = 1 AND x < 1") == [(1,)]
    assert sql("SELECT count(added), min(n), max(n) FROM t") == [(1, 1, 2**40)]


@both_formats
def test_a_value_that_the_table_cannot_hold_is_null(sql, declare, stored_as):
    declare(stored_as, "n int, as_text string", pa.table({"n": [1, 2**40], "as_text": [10, 9]}))
    assert sql("SELECT as_text FROM t WHERE n IS NULL") == [("9",)]
    assert sql("SELECT count(n), max(n), max(as_text) FROM t") == [(1, 1, "9")]


@both_formats
def test_a_type_that_cannot_be_converted_is_an_error(sql, declare, stored_as):
    declare(stored_as, "n int", pa.table({"n": [[1]]}))
    with pytest.raises(
        SqlError, match="its column n is ARRAY<BIGINT>, which cannot be read as the table's INT"
    ):
        sql("SELECT n FROM t")


@both_formats
def test_decimals_are_rescaled(sql, declare, stored_as):
    def file(text, precision, scale):
        return pa.table({"m": pa.array([decimal.Decimal(text)], pa.decimal128(precision, scale))})

    declare(stored_as, "m decimal(3,2)", file("1.0", 2, 1), file("2.345", 4, 3))
    assert sql("SELECT cast(m AS string) FROM t ORDER BY m") == [("1.00",), ("2.35",)]
    for value, count in [("1.00", 1), ("0.10", 0), ("2.35", 1)]:
        assert sql(f"SELECT count(*) FROM t WHERE m = {value}") == [(count,)]


def test_int96_beyond_the_range_of_nanoseconds(sql, declare):
    moments = [datetime.datetime(9999, 12, 31, 23, 59, 59), datetime.datetime(1600, 1, 1)]
    declare("parquet", "ts timestamp", pa.table({"ts": moments}), use_deprecated_int96_timestamps=True)
    assert sql("SELECT cast(ts AS string) FROM t WHERE ts > timestamp'3000-01-01'") == [
        ("9999-12-31 23:59:59",)
    ]
    assert sql("SELECT cast(min(ts) AS string) FROM t") == [("1600-01-01 00:00:00",)]


def test_int96_is_shown_in_the_zone_that_hive_noted(sql, declare):
    noted = pa.table(
        {"ts": [datetime.datetime(2023, 12, 31, 18, 15)]}, metadata={"writer.time.zone": "Asia/Kathmandu"}
    )
    declare("parquet", "ts timestamp", noted, use_deprecated_int96_timestamps=True)
    assert sql("SELECT cast(ts AS string) FROM t WHERE ts >= timestamp'2024-01-01'") == [
        ("2024-01-01 00:00:00",)
    ]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_an_instant_follows_the_session_and_a_wall_clock_does_not(sql, declare, unit):
    noon = [datetime.datetime(2024, 1, 1, 12)]
    table = pa.table(
        {"instant": pa.array(noon, pa.timestamp(unit, "UTC")), "wall": pa.array(noon, pa.timestamp(unit))}
    )
    declare("parquet", "instant timestamp, wall timestamp", table)
    assert sql("SELECT hour(instant), hour(wall) FROM t WHERE instant = timestamp'2024-01-01 12:00:00'") == [
        (12, 12)
    ]
    sql("SET spark.sql.session.timeZone=Asia/Tokyo")
    assert sql("SELECT hour(instant), hour(wall) FROM t WHERE instant > timestamp'2024-01-01 20:00:00'") == [
        (21, 12)
    ]


def test_strings_that_impala_left_unmarked(sql, declare):
    declare("parquet", "s string, list array<string>", pa.table({"s": [b"abc"], "list": [[b"d"]]}))
    assert sql("SELECT s, list[0] FROM t WHERE s = 'abc'") == [("abc", "d")]


def test_the_first_version_of_orc(sql, declare):
    numbers = [n * n % 1000 if n % 50 else None for n in range(30_000)]
    table = pa.table({"id": range(30_000), "n": numbers, "s": [f"s{n}" for n in numbers]})
    declare(
        "orc", "id bigint, n bigint, s string", table, file_version="0.11", dictionary_key_size_threshold=1.0
    )
    assert sql("SELECT sum(n), count(n) FROM t WHERE id >= 20000") == [
        (sum(filter(None, numbers[20_000:])), 9800)
    ]
    assert sql("SELECT s FROM t WHERE id = 20003") == [("s9",)]


@both_formats
def test_empty_files_have_no_rows(sql, declare, folder, stored_as):
    (folder / "000002_0").touch()
    declare(stored_as, "n bigint", pa.table({"n": [1]}), pa.table({"n": pa.array([], pa.int64())}))
    assert sql("SELECT n FROM t") == [(1,)]
    assert sql("SELECT count(*), max(n) FROM t") == [(1, 1)]


@pytest.mark.parametrize("stored_as", ["parquet", "orc", "avro", "sequencefile"])
def test_a_file_of_another_format_is_named(sql, folder, stored_as):
    (folder / "notes.txt").write_text("these are not the rows that you are looking for\n")
    sql(f"CREATE EXTERNAL TABLE t (n int) STORED AS {stored_as} LOCATION '{folder}'")
    with pytest.raises(SqlError, match=r"FAILED_READ_FILE.*notes\.txt"):
        sql("SELECT * FROM t")
    assert sql("SELECT 1") == [(1,)]


@both_formats
def test_arrow_reads_what_skep_writes(sql, folder, stored_as):
    columns = "n int, m decimal(5,2), l array<string>, ts timestamp"
    sql(f"CREATE TABLE t ({columns}) STORED AS {stored_as} LOCATION '{folder}'")
    sql("INSERT INTO t SELECT 1, 2.5, array('a', NULL), timestamp'1969-12-31 23:59:58.5'")
    (file,) = (path for path in folder.iterdir() if path.name[0] not in "._")
    table = (pyarrow.orc if stored_as == "orc" else pyarrow.parquet).read_table(file)
    table = table.set_column(3, "ts", table["ts"].cast(pa.timestamp("us")))
    moment = datetime.datetime(1969, 12, 31, 23, 59, 58, 500_000)
    assert table.to_pylist() == [{"n": 1, "m": decimal.Decimal("2.50"), "l": ["a", None], "ts": moment}]
