"""Whatever pages and encodings a writer chose, a filtered scan gives the rows that DuckDB finds."""

import datetime
import decimal
import math
import os
import random
import re

import duckdb
import pyarrow as pa
import pytest
from pyarrow import parquet

from support.client import Sql
from support.server import Server

ROWS = 30_000
COLUMNS = (
    "id BIGINT, tiny TINYINT, few INT, many INT, price DECIMAL(7,2), total DECIMAL(15,2), "
    "huge DECIMAL(30,4), ratio DOUBLE, day DATE, flag BOOLEAN, word STRING, note STRING, gaps INT, "
    "pair STRUCT<a:INT,b:STRING>"
)
WRITERS = {
    "usual": {},
    "small pages": {"data_page_size": 700, "write_batch_size": 97, "row_group_size": 11_111},
    "outgrown dictionaries": {"dictionary_pagesize_limit": 3000, "data_page_size": 5000},
    "plain, second version": {"use_dictionary": False, "data_page_version": "2.0", "data_page_size": 9000},
    "integer decimals": {"store_decimal_as_integer": True, "data_page_version": "2.0", "compression": "zstd"},
    "deltas": {
        "use_dictionary": False,
        "column_encoding": {
            "id": "DELTA_BINARY_PACKED",
            "note": "DELTA_BYTE_ARRAY",
            "ratio": "BYTE_STREAM_SPLIT",
        },
    },
}
FILTERS = [
    "true",
    "few = 3",
    "few IS NULL OR few > 5",
    "word IN ('ab', 'a word that no view holds') AND many < 900",
    "coalesce(word, '') = '' AND price > 100.5",
    "id BETWEEN 20000 AND 20010",
    "id % 4001 = 7 AND NOT flag",
    "note LIKE '%7é%' AND day >= DATE '2020-01-20' AND total < huge",
    "gaps IS NOT NULL AND tiny < 0",
    "pair.a = 2 AND ratio > 0.5",
    "few = 99",
    "id % 37 = 5",
    "id % 8192 < 100 OR id > 16384",
]
SUMMARY = (
    "count(*), sum(id), sum(tiny), sum(few * id), sum(many), sum(price), min(total), sum(huge), max(ratio), "
    "count(day), sum(if(flag, id, 0)), sum(length(word) * id), max(note), sum(gaps * id), max(pair.b)"
)


@pytest.fixture(scope="module")
def rows():
    chance = random.Random(1)

    def column(kind, draw, nulls=0.05):
        return pa.array([None if chance.random() < nulls else draw(n) for n in range(ROWS)], kind)

    def decimals(digits, scale):
        bound = 10**digits // ROWS
        return column(
            pa.decimal128(digits, scale),
            lambda _: decimal.Decimal(chance.randrange(-bound, bound)).scaleb(-scale),
        )

    words = ["", "ab", "twelve bytes", "a word that no view holds", "日本語"]
    pair = pa.struct([("a", pa.int32()), ("b", pa.string())])
    table = pa.table(
        {
            "id": column(pa.int64(), lambda n: n, 0),
            "tiny": column(pa.int8(), lambda _: chance.randrange(-128, 128)),
            "few": column(pa.int32(), lambda n: n // 13 % 8),
            "many": column(pa.int32(), lambda _: chance.randrange(-3000, 3000), 0.5),
            "price": column(pa.decimal128(7, 2), lambda n: decimal.Decimal(n % 700 * 37).scaleb(-2)),
            "total": decimals(15, 2),
            "huge": decimals(30, 4),
            "ratio": column(pa.float64(), lambda _: chance.random()),
            "day": column(pa.date32(), lambda n: datetime.date(2020, 1, 1 + n % 28)),
            "flag": column(pa.bool_(), lambda n: n % 3 == 0),
            "word": column(pa.string(), lambda _: chance.choice(words)),
            "note": column(pa.string(), lambda n: f"note {n}é" * (1 if n % 500 else 40)),
            "gaps": column(pa.int32(), lambda n: n % 5 if 9000 < n < 9500 else None),
            "pair": column(pair, lambda n: {"a": n % 4, "b": f"b{n}"}),
        }
    )
    return table.cast(table.schema.set(0, pa.field("id", pa.int64(), nullable=False)))


@pytest.fixture(scope="module", params=["0", "64MiB"])
def alone(request, tmp_path_factory):
    """A session on a server without a data cache, and on one with it."""
    home = tmp_path_factory.mktemp("reader")
    with Server(home, f"--data-cache-size={request.param}") as server, Sql(server.hive_port) as sql:
        yield server, sql


def external(server, sql, name, columns):
    """The one file of a new table."""
    folder = server.files / name
    folder.mkdir()
    sql(f"CREATE EXTERNAL TABLE {name} ({columns}) STORED AS PARQUET LOCATION '{folder}'")
    return folder / "0.parquet"


def skipped_groups(sql, query):
    return int(re.search(r"row_groups_skipped=(\d+)", sql(f"EXPLAIN ANALYZE {query}")[0][0])[1])


@pytest.mark.parametrize("writer", WRITERS)
def test_filtered_scans_agree_with_duckdb(alone, rows, writer):
    name = re.sub(r"\W+", "_", writer)
    parquet.write_table(rows, external(*alone, name, COLUMNS), **WRITERS[writer])
    for condition in FILTERS:
        expected = duckdb.sql(f"SELECT {SUMMARY} FROM rows WHERE {condition}").fetchall()
        assert alone[1](f"SELECT {SUMMARY} FROM {name} WHERE {condition}") == expected, condition


def test_statistics_bloom_filters_and_a_joins_keys_skip_row_groups(alone):
    sql, scattered = alone[1], "SELECT range AS id, range % 20 * 10 + range // 2048 AS code FROM range(20480)"
    file = external(*alone, "skipping", "id BIGINT, code BIGINT")
    duckdb.sql(f"COPY ({scattered}) TO '{file}' (ROW_GROUP_SIZE 2048)")
    sql("CREATE TABLE sought AS SELECT 5000L AS id")
    for query, count in [
        ("FROM skipping WHERE id BETWEEN 3000 AND 3009", 10),
        ("FROM skipping WHERE code = 103", 103),
        ("FROM skipping JOIN sought USING (id)", 1),
    ]:
        assert sql(f"SELECT count(*) {query}") == [(count,)]
    assert skipped_groups(sql, "SELECT * FROM skipping WHERE id BETWEEN 3000 AND 3009") == 9
    assert skipped_groups(sql, "SELECT * FROM skipping WHERE code = 103") == 9
    plan = sql("EXPLAIN ANALYZE SELECT * FROM skipping JOIN sought USING (id)")[0][0]
    assert "row_groups_skipped=9" in plan


def test_a_nan_is_found_though_the_statistics_leave_it_out(alone):
    parquet.write_table(pa.table({"x": [1.0, math.nan, 2.0]}), external(*alone, "nans", "x DOUBLE"))
    assert alone[1]("SELECT count(*) FROM nans WHERE x > 5") == [(1,)]


@pytest.mark.parametrize("dictionary", [True, False])
def test_a_nan_with_its_sign_bit_set_is_a_nan_like_any_other(alone, dictionary):
    values, name = [math.copysign(math.nan, -1), 1.0, math.nan] * 100, f"signed_{dictionary}"
    table = pa.table({"x": values, "xs": [[value] for value in values]})
    file = external(*alone, name, "x DOUBLE, xs ARRAY<DOUBLE>")
    parquet.write_table(table, file, use_dictionary=dictionary)
    for value in ("x", "xs[0]"):
        assert alone[1](f"SELECT count(*) FROM {name} WHERE {value} > 5") == [(200,)]
        assert alone[1](f"SELECT count(*) FROM {name} GROUP BY {value} ORDER BY {value}") == [(100,), (200,)]


def test_statistics_without_a_count_of_nulls_do_not_answer_count(alone):
    file = external(*alone, "uncounted", "x INT")
    parquet.write_table(pa.table({"x": pa.array([1, None, None, None, 9], pa.int32())}), file)
    # In Thrift's compact form, this makes the field null_count the field distinct_count.
    file.write_bytes(file.read_bytes().replace(b"\x16\x06\x28", b"\x26\x06\x18"))
    assert not parquet.read_metadata(file).row_group(0).column(0).statistics.has_null_count
    assert alone[1]("SELECT count(x) FROM uncounted") == [(2,)]


def test_a_condition_sees_only_the_rows_that_those_before_it_leave(alone):
    values = {"safe": [1, 0] * 20_000, "x": [3, 2**62] * 20_000}
    parquet.write_table(pa.table(values), external(*alone, "guarded", "safe BIGINT, x BIGINT"))
    assert alone[1]("SELECT count(*) FROM guarded WHERE safe = 1 AND x * 4 = 12") == [(20_000,)]
    with pytest.raises(Exception, match="ARITHMETIC_OVERFLOW"):
        alone[1]("SELECT count(*) FROM guarded WHERE x * 4 = 12")


def test_the_cache_answers_again_and_never_for_a_file_that_was_replaced(tmp_path):
    with Server(tmp_path) as server, Sql(server.hive_port) as sql:
        file = external(server, sql, "t", "x BIGINT")
        sizes = set()
        for value in (1, 2):
            parquet.write_table(pa.table({"x": [value] * 1000}), file)
            os.utime(file, ns=(0, 1_700_000_000_000_000_000))
            sizes.add(file.stat().st_size)
            for _ in range(2):
                assert sql("SELECT sum(x) FROM t") == [(1000 * value,)]
            assert sql("SELECT max(x) FROM t") == [(value,)]
        assert len(sizes) == 1
        metrics = server.metrics()
        assert metrics['skep_cache_requests_total{cache="data",result="hit"}'] == 2
        assert metrics["skep_data_cache_bytes"] > 0
