"""Joins, groups, sorts and windows over batches of awkward keys, with each optimization on and off."""

import datetime
import decimal
import random
import re
import uuid

import duckdb
import pyarrow as pa
import pytest
from pyarrow import parquet

from bench.answers import same_answer
from support.client import Sql

COLUMNS = "id BIGINT, k INT, far BIGINT, s STRING, d DECIMAL(30,2), x DOUBLE, day DATE, b BOOLEAN"
SIZES = {"facts": 20_000, "some": 3000, "few": 40}
SWITCHES = ["join.order", "runtime.filters", "shared.work", "early.aggregates", "not.in"]

JOINS = [
    f"SELECT count(*), count(l.id), sum(l.id), sum(r.id * l.k) "
    f"FROM {left} l {kind} JOIN {right} r ON {condition}"
    for kind in ("INNER", "LEFT", "RIGHT", "FULL")
    for left, right, condition in [
        ("facts", "few", "l.k = r.k"),
        ("some", "facts", "l.far = r.far"),
        ("facts", "some", "l.k = r.id AND l.day = r.day AND l.x < r.x"),
        ("few", "facts", "l.s = r.s AND l.d = r.d"),
        ("some", "few", "l.k IS NOT DISTINCT FROM r.k"),
        ("few", "some", "l.k > r.k + 2500"),
    ]
]
BANDS = [
    f"SELECT count(*), count(l.id), sum(l.id), sum(r.id * l.k) FROM {left} l {kind} JOIN {right} r ON {on}"
    for kind in ("INNER", "LEFT", "FULL")
    for left, right in (("some", "few"), ("few", "some"))
    for on in (
        "l.k BETWEEN r.k - 3 AND r.k + r.id % 5",
        "l.x > r.x AND l.x < r.x + 9 AND l.id <> r.id",
        "l.s >= r.s AND l.day < r.day AND l.k = r.k + l.id % 2",
        "l.d <= r.d AND l.far > r.far",
    )
]
FILTERED = [
    # A join's keys reach scans through aggregates, unions, outer joins and other joins' keys.
    "SELECT f.id, t.n FROM few f JOIN (SELECT k, count(*) n FROM facts GROUP BY k) t ON f.k = t.k",
    "SELECT f.id, t.n FROM few f JOIN (SELECT k, count(*) n FROM facts GROUP BY ROLLUP (k)) t ON f.k = t.k",
    "SELECT count(*) FROM few f JOIN (SELECT k FROM facts UNION ALL SELECT id FROM some) u ON f.k = u.k",
    "SELECT f.id, t.id FROM few f JOIN (SELECT * FROM facts ORDER BY id LIMIT 5000) t ON f.k = t.k",
    *(
        f"SELECT count(*), sum(a.id), sum(b.id) "
        f"FROM facts a {kind} JOIN some b ON a.k = b.k JOIN few f ON f.k = {key}"
        for kind in ("LEFT", "RIGHT", "FULL")
        for key in ("a.k", "b.k", "b.id")
    ),
    *(
        f"SELECT count(*), sum(a.id) FROM {outer} a JOIN few f ON a.k = f.k WHERE a.id % 2 = 0 {test}"
        for outer, inner in (("facts", "some"), ("some", "facts"))
        for test in (
            f"AND EXISTS (SELECT 1 FROM {inner} b WHERE b.k = a.k AND b.x > a.x)",
            f"AND NOT EXISTS (SELECT 1 FROM {inner} b WHERE b.k = a.k AND b.s = a.s)",
            f"AND a.k NOT IN (SELECT k FROM {inner} WHERE k % 3 = 0)",
            f"AND a.k NOT IN (SELECT k FROM {inner})",
            f"OR a.far IN (SELECT far FROM {inner} WHERE b)",
        )
    ),
]
NOT_IN = [
    f"SELECT count(*), count(a.k), sum(a.id) FROM {outer} a WHERE {key} NOT IN (SELECT {value} FROM {inner})"
    for outer, key in (("facts", "a.k"), ("few", "a.k"), ("some", "a.id"))
    for value, inner in (
        ("k", "some WHERE id < 0"),
        ("k", "some WHERE k IS NULL"),
        ("k + 1", "facts WHERE k > 10 OR id = 17"),
        ("k", "facts WHERE b GROUP BY k"),
        ("max(k)", "some WHERE k > 0 GROUP BY day"),
        ("b.id", "few a LEFT JOIN some b ON a.k = b.k AND b.id < 9"),
    )
]
#: On executors the keys of `few` are taken to the scans of `facts` in other stages.
REDUCED = [
    f"SELECT count(*), sum(f.id), sum(t.n) FROM (SELECT * FROM few WHERE {kept}) f {kind} JOIN ({inner}) t "
    "ON f.k = t.k"
    for kept in ("id < 20", "id < 0")
    for kind in ("INNER", "LEFT", "RIGHT", "FULL")
    for inner in (
        "SELECT k, count(*) n FROM facts GROUP BY k",
        "SELECT a.k, count(b.id) n FROM facts a LEFT JOIN facts b ON a.k = b.k AND a.far = b.far GROUP BY 1",
        "SELECT b.k, count(*) n FROM some a FULL JOIN facts b ON a.k = b.k AND a.day = b.day GROUP BY 1",
    )
]
#: Costly functions are called once for each value that a batch repeats.
REPEATED_VALUES = [
    f"SELECT {call}, count(*), sum(id) FROM facts GROUP BY 1"
    for call in (
        "regexp_extract(s, '([a-z]+) b', 1)",
        "md5(s)",
        "regexp_extract(s, '^.', 0)",
        "CAST(day AS STRING)",
        "CAST(CAST(day AS STRING) AS DATE)",
    )
]
GROUPS = [
    f"SELECT count(*), sum(n * n), sum(n * least_id), sum(total), "
    f"{', '.join(f'max({key})' for key in keys)} FROM "
    f"(SELECT {', '.join(keys)}, count(*) n, min(id) least_id, sum(d) total FROM facts GROUP BY {grouping}) t"
    for keys in (["k"], ["far"], ["s"], ["d"], ["x"], ["id", "s"], ["b", "day"], ["s", "far", "d", "k"])
    for grouping in (", ".join(keys), f"ROLLUP ({', '.join(keys)})")
]
GROUPS += [
    f"SELECT b, day, s, count(*), sum(k) FROM facts WHERE id > {least} GROUP BY {sets}"
    for least in (0, 99999)
    for sets in ("CUBE (b, day, s)", "GROUPING SETS ((), (b), (day, s), (b, day), (day), (b), ())")
]
SHARED = "WITH t AS (SELECT k, sum(id) n FROM facts GROUP BY k) SELECT count(*), sum(a.n - b.n) FROM t a "
REPEATS = [
    SHARED + "FULL JOIN t b ON a.k = b.k + 1",
    SHARED + "JOIN t b ON a.k = b.k WHERE a.n > (SELECT avg(n) FROM t)",
]
EARLY = [
    f"SELECT {keys}, count(*), count(f.x), sum(f.d), min(f.s), avg(f.id) FROM {tables} GROUP BY {keys}"
    for keys in ("o.s", "o.id, f.b")
    for tables in (
        "facts f JOIN some o ON f.day = o.day AND o.id < 50",
        "few o LEFT JOIN facts f ON f.day = o.day",
        "few o FULL JOIN facts f ON f.day = o.day AND f.b",
    )
]
ORDER = "ORDER BY day DESC NULLS LAST, id"
WINDOWS = [
    f"SELECT sum(v * id), count(v) FROM (SELECT id, {call} OVER (PARTITION BY {keys} {frame}) v FROM facts) t"
    for keys in ("k", "b, s")
    for call, frame in [
        ("row_number()", ORDER),
        ("rank()", "ORDER BY day NULLS FIRST"),
        ("dense_rank()", "ORDER BY d DESC NULLS FIRST"),
        ("lag(k, 2, -1)", ORDER),
        ("lead(k)", ORDER),
        ("first_value(k)", f"{ORDER} ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING"),
        ("last_value(id)", f"{ORDER} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"),
        ("sum(k)", ""),
        ("sum(k)", "ORDER BY day NULLS FIRST"),
        ("avg(x)", f"{ORDER} ROWS UNBOUNDED PRECEDING"),
        ("count(k)", f"{ORDER} ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING"),
        ("sum(k)", f"{ORDER} ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING"),
        ("max(k)", f"{ORDER} ROWS BETWEEN 50 PRECEDING AND CURRENT ROW"),
        ("min(k)", f"{ORDER} ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING"),
    ]
]
TOPS = [
    f"SELECT count(*), sum(id * place) FROM (SELECT id, {call}() OVER (PARTITION BY {keys} "
    f"ORDER BY {order}) place FROM facts) t WHERE place {test}"
    for keys, test in (("day", "<= 3"), ("b, s", "= 1"), ("k", "< 3"))
    for call, order in (
        ("row_number", "d DESC NULLS FIRST, id"),
        ("rank", "k NULLS LAST"),
        ("rank", "x NULLS FIRST"),
    )
]


def table(name, rows):
    chance = random.Random(name)
    texts = ["", "a", "a\0", "abcde", "twelve bytes", "thirteen bytes", "thirteen byteS", "日本語のテキスト"]

    def column(kind, draw):
        return pa.array([None if chance.random() < 0.05 else draw(n) for n in range(rows)], kind)

    return pa.table(
        {
            "id": pa.array(range(rows), pa.int64()),
            # Ranges grow in both directions from batch to batch.
            "k": column(pa.int32(), lambda n: chance.randint(-n // 10 - 20, n // 10 + 20)),
            "far": column(pa.int64(), lambda _: chance.randint(-2000, 2000) * (2**63 // 2001)),
            "s": column(pa.string(), lambda n: chance.choice(texts[: 2 + n // 5])),
            "d": column(
                pa.decimal128(30, 2), lambda n: decimal.Decimal(chance.randint(-3, 3) * 10 ** (n // 900))
            ),
            "x": column(pa.float64(), lambda _: chance.randint(-500, 500) / 4),
            "day": column(pa.date32(), lambda _: datetime.date(2020, 1, chance.randint(1, 20))),
            "b": column(pa.bool_(), lambda _: chance.random() < 0.3),
        }
    )


@pytest.fixture(scope="module", params=["standalone", "cluster"])
def engines(request):
    """skep and DuckDB, with the same tables."""
    server, database = request.getfixturevalue(request.param), f"operators_{uuid.uuid4().hex[:8]}"
    with Sql(server.hive_port) as sql, duckdb.connect() as reference:
        sql(f"CREATE DATABASE {database}")
        sql(f"USE {database}")
        for name, size in SIZES.items():
            (folder := server.files / database / name).mkdir(parents=True)
            parquet.write_table(rows := table(name, size), folder / "0.parquet", row_group_size=9000)
            reference.register(f"t_{name}", rows)
            sql(f"CREATE EXTERNAL TABLE t_{name} ({COLUMNS}) STORED AS PARQUET LOCATION '{folder}'")
            sql(f"ANALYZE TABLE t_{name} COMPUTE STATISTICS FOR ALL COLUMNS")
        yield lambda query: sql(prefixed(query)), lambda query: reference.sql(prefixed(query)).fetchall()


def prefixed(query):
    return re.sub(rf"\b({'|'.join(SIZES)})\b", r"t_\1", query)


def differing(engines, queries):
    sql, reference = engines
    return [query for query in queries if not same_answer(sql(query), reference(query))]


@pytest.mark.parametrize(
    "queries",
    [JOINS, BANDS, FILTERED, NOT_IN, REDUCED, REPEATED_VALUES, GROUPS, REPEATS, EARLY, WINDOWS, TOPS],
)
def test_answers_agree_with_duckdb(engines, queries):
    assert differing(engines, queries) == []


def test_they_agree_with_the_optimizations_off(engines):
    try:
        for switch in SWITCHES:
            engines[0](f"SET skep.optimize.{switch}=false")
        assert differing(engines, FILTERED + NOT_IN + REDUCED + REPEATS + EARLY + TOPS) == []
    finally:
        for switch in SWITCHES:
            engines[0](f"SET skep.optimize.{switch}=true")


@pytest.mark.parametrize("direction", ["ASC NULLS FIRST", "DESC NULLS FIRST", "DESC NULLS LAST"])
def test_sorts_agree_with_duckdb(engines, direction):
    for keys in (["s", "far"], ["d", "x"], ["b", "day", "k"]):
        query = f"SELECT id FROM facts ORDER BY {', '.join(f'{key} {direction}' for key in keys)}, id"
        assert engines[0](query) == engines[1](query), query


def test_a_repeated_aggregate_is_computed_once_unless_it_is_random(standalone):
    with Sql(standalone.hive_port) as sql:
        twice = "WITH t AS (SELECT sum({}) n FROM range(99) GROUP BY id % 7) SELECT a.n + b.n FROM t a, t b"
        assert sql(f"EXPLAIN {twice.format('id')}")[0][0].count("SharedExec") == 2
        assert "SharedExec" not in sql(f"EXPLAIN {twice.format('rand()')}")[0][0]


def test_facts_are_grouped_before_they_are_joined_to_a_wide_table(engines):
    queries = [
        f"SELECT o.s, count(*), sum(f.d), avg(f.x) FROM facts f JOIN some o ON {on} GROUP BY ROLLUP (o.s)"
        for on in ("f.k % 50 = o.id", "f.k = o.id", "f.day = o.day AND o.id < 50 AND f.id * 2 = 1")
    ]
    assert differing(engines, queries) == []
    assert "PartialReduce" in engines[0](f"EXPLAIN {EARLY[0]}")[0][0]


def test_the_sign_of_a_zero_outlasts_early_grouping(engines):
    sql = engines[0]
    sql("CREATE TABLE zeros STORED AS PARQUET AS SELECT day, id, if(id % 2 = 0, 0D, -1D * 0D) z FROM facts")
    sql("ANALYZE TABLE zeros COMPUTE STATISTICS FOR ALL COLUMNS")
    signs = "SELECT concat(z, o.b), count(*) FROM zeros f JOIN few o ON f.day = o.day AND o.b GROUP BY 1"
    assert sorted(sign for sign, _ in sql(signs)) == ["-0.0true", "0.0true"]


def test_not_in_is_an_ordinary_join_unless_its_subquery_may_differ_the_second_time(engines):
    def plan(subquery):
        return engines[0](f"EXPLAIN SELECT count(*) FROM facts WHERE k NOT IN ({subquery})")[0][0]

    assert "null_aware" not in plan("SELECT k FROM few")
    for subquery in ("SELECT k FROM few LIMIT 3", "SELECT k FROM few WHERE rand() < 0.5"):
        assert "null_aware" in plan(subquery)


def test_only_a_plan_in_stages_repeats_a_small_table_to_filter_a_scan(engines):
    plan = engines[0](f"EXPLAIN {REDUCED[0]}")[0][0]
    assert ("RightSemi" in plan) == ("Stage" in plan)
    assert engines[0](f"EXPLAIN {REDUCED[0].replace('id < 20', 'rand() < 0.1')}")[0][0].count("rand(") == 1


def test_each_task_reads_a_small_table_for_itself_unless_its_rows_are_random(engines):
    sql = engines[0]
    joined = "SELECT count(DISTINCT tag) FROM facts f JOIN (SELECT day, {} tag FROM few) o ON f.day = o.day"
    assert "NetworkBroadcast" not in sql(f"EXPLAIN {joined.format('id')}")[0][0]
    assert sql(joined.format("uuid()")) == sql(joined.format("id")) == engines[1](joined.format("id"))


def test_keys_that_turn_long_and_tables_of_many_batches(server):
    with Sql(server.hive_port) as sql:
        # The first batches have short, distinct keys, which are not given numbers.
        key = "if(id % 7 = 0, NULL, concat(if(id < 20000, '', 'a longer key, '), id % 60000))"
        keys = [
            None if n % 7 == 0 else f"{'a longer key, ' * (n >= 20000)}{n % 60000}" for n in range(200_000)
        ]
        rows = f"(SELECT id, {key} k FROM range(200000))"
        distinct = set(keys) - {None}
        assert sql(f"SELECT count(*), count(k), sum(length(k)) FROM (SELECT DISTINCT k FROM {rows} a) t") == [
            (len(distinct) + 1, len(distinct), sum(map(len, distinct)))
        ]
        joined = f"SELECT count(a.k), max(a.k) FROM {rows} a JOIN {rows} b ON a.id = b.id AND a.k = b.k"
        assert sql(joined) == [(len(keys) - keys.count(None), max(distinct))]


@pytest.mark.parametrize("direction", ["ASC NULLS FIRST", "DESC NULLS LAST", "DESC NULLS FIRST"])
def test_a_deep_page_of_a_sort_agrees_with_duckdb(engines, direction):
    rows = "(SELECT a.id * 40 + b.id id, a.k + b.k k, a.s, b.x FROM facts a, few b WHERE b.id < 12)"
    for key in ("k", "s", "x", "id"):
        query = f"SELECT id FROM {rows} t ORDER BY {key} {direction}, id LIMIT 50 OFFSET 31000"
        assert engines[0](query) == engines[1](query), query


def test_a_large_random_sample_favours_no_rows(server):
    with Sql(server.hive_port) as sql:
        [(rows, mean)] = sql(
            "SELECT count(*), avg(id) FROM (SELECT id FROM range(400000) ORDER BY rand() LIMIT 40000) t"
        )
        assert (rows, mean) == (40_000, pytest.approx(200_000, rel=0.025))


def test_percentiles_of_many_batches_agree_with_duckdb(engines):
    sql, reference = engines
    columns = "a.b, a.id * 40 + b.id id, a.k * b.k k, a.x + b.x x, a.d"
    rows = f"(SELECT {columns} FROM facts a, few b WHERE b.id < 6) t"
    ours = "median(x), percentile(id, 0.9), percentile_approx(k, 0.25), percentile_approx(d, 0.75)"
    theirs = "median(x), quantile_cont(id, 0.9), quantile_disc(k, 0.25), quantile_disc(d, 0.75)"
    for grouping in ("", "GROUP BY b"):
        assert same_answer(
            *(
                run(f"SELECT {calls} FROM {rows} {grouping}")
                for run, calls in ((sql, ours), (reference, theirs))
            )
        )


def test_approximate_figures_are_exact_for_few_values_and_close_for_many(server):
    with Sql(server.hive_port) as sql:
        counts = (
            "approx_count_distinct(id % 9999), approx_count_distinct(array(id % 2, NULL)), "
            "approx_count_distinct(id % 50000, 0.004), approx_count_distinct(concat('user ', id div 2))"
        )
        assert sql(f"SELECT {counts}, percentile_approx(id, 0.3, 100) FROM range(300000)") == [
            (9999, 2, 50_000, pytest.approx(150_000, rel=0.04), pytest.approx(90_000, abs=3000))
        ]
        assert sql("SELECT approx_count_distinct(id) FROM range(90000) GROUP BY id < 70 ORDER BY 1") == [
            (70,),
            (pytest.approx(89_930, rel=0.04),),
        ]
        [(sampled,)] = sql("SELECT approx_count_distinct(if(rand() < 0.1, id, NULL)) FROM range(50000)")
        assert sampled == pytest.approx(5000, rel=0.1)
        assert sql("SELECT approx_count_distinct(id % 2) OVER (ORDER BY id) FROM range(3) ORDER BY 1") == [
            (1,),
            (2,),
            (2,),
        ]
        inside = "SELECT approx_count_distinct(b.id) FROM range(1) b WHERE b.id = a.id"
        assert sql(f"SELECT ({inside}) FROM range(2) a ORDER BY 1") == [(0,), (1,)]


def test_a_group_is_found_whatever_lies_beside_it_in_the_pattern(server):
    texts = ["é=12;ü", "k=7;", "K=8;", "\u212a=9;", "=;", "ab=1;b=22;"]
    patterns = [
        r"é=(\d+);ü",
        r"(?iu)k=(\d*);",
        r".=(\d+).",
        r"^(\w*)=",
        r"\b(b=\d+)",
        r"a?b=(\d)+;",
        r"=(\d)?;",
    ]
    with Sql(server.hive_port) as sql:
        for pattern in patterns:
            quoted = pattern.replace("\\", "\\\\")
            calls = ", ".join(f"regexp_extract('{text}', '{quoted}', 1)" for text in texts)
            flags = 0 if "(?iu)" in pattern else re.ASCII
            found = (re.search(pattern, text, flags) for text in texts)
            assert sql(f"SELECT {calls}") == [tuple((it and it[1]) or "" for it in found)], pattern


def test_a_seeded_random_number_is_sorted_and_grouped_by_like_any_other(engines):
    sql = engines[0]
    drawn = [number for (number,) in sql("SELECT rand(7) z FROM facts ORDER BY z LIMIT 50")]
    assert drawn == sorted(drawn) and drawn[-1] < 0.02
    assert sql("SELECT count(*) FROM (SELECT DISTINCT CAST(rand(7) * 3 AS INT) FROM facts) t") == [(3,)]
    assert sql("SELECT id FROM range(50) ORDER BY randn(7)") != [(number,) for number in range(50)]


@pytest.mark.parametrize("kept", ["k, id", "id"])
def test_a_random_sample_of_each_group_favours_no_rows(engines, kept):
    ranked = "SELECT id % 4 k, id, row_number() OVER (PARTITION BY {}) r FROM facts"
    sample = f"SELECT count(*), avg(id) FROM (SELECT {kept} FROM ({ranked}) t WHERE r <= 200) s"
    assert engines[0](sample.format("id % 4 ORDER BY rand()")) == [(800, pytest.approx(10_000, rel=0.12))]
    assert engines[0](sample.format("CAST(rand() * 4 AS INT) ORDER BY id"))[0][0] == 800


def test_a_condition_guards_against_overflow(engines):
    product = "id * 2000000000000000000 > 0"
    for guarded in (f"if(id < 5, {product}, false)", f"id < 5 AND {product}"):
        assert engines[0](f"SELECT count(*) FROM few WHERE {guarded}") == [(4,)]
    chosen = f"CASE WHEN id >= 5 THEN NULL WHEN {product} THEN true ELSE false END"
    assert engines[0](f"SELECT {chosen} FROM few WHERE id IN (0, 1, 9) ORDER BY id") == [
        (False,),
        (True,),
        (None,),
    ]


def test_the_two_zeros_tie(engines):
    zeros = "(SELECT id, if(id % 2 = 0, 0D, -1D * 0D) + if(id < 4, -1D * 0D, 1D) x FROM few WHERE id < 7) t"
    assert engines[0](f"SELECT id FROM {zeros} ORDER BY x, id LIMIT 4") == [(0,), (1,), (2,), (3,)]
    assert engines[0](f"SELECT mode(x), count(DISTINCT array(x)) FROM {zeros}") == [(0.0, 2)]
