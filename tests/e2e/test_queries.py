"""What SQL files cannot check about queries: column names, the text of errors, and size limits."""

import pytest

from support.client import Sql, SqlError

# Each name is what the Spark Thrift Server answers.
NAMES = {
    "ID": "ID",
    "t.s": "s",
    "st.F": "F",
    "a[0]": "a[0]",
    "1+id": "(1 + id)",
    "-id": "(- id)",
    "1.50": "1.50",
    "1e3": "1000.0",
    "'x'": "x",
    "date'2020-01-02'": "DATE '2020-01-02'",
    "interval 1 day 2 hours": "INTERVAL '1 02' DAY TO HOUR",
    "interval 1.5 seconds": "INTERVAL '01.5' SECOND",
    "cast(id as string)": "id",
    "cast(id+1 as decimal(5,2))": "CAST((id + 1) AS DECIMAL(5,2))",
    "s||'a'": "concat(s, a)",
    "id<>1": "(NOT (id = 1))",
    "id not in (1)": "(NOT (id IN (1)))",
    "id between 1 and 2": "between(id, 1, 2)",
    "s rlike 'a'": "RLIKE(s, a)",
    "count(*) over ()": "count(1) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)",
    "rank() over (order by id)": (
        "RANK() OVER (ORDER BY id ASC NULLS FIRST ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)"
    ),
    "explode(a)": "col",
}
TABLE = "values (1, 'a', array(1), named_struct('f', 1)) t(id, s, a, st)"


@pytest.fixture(scope="module")
def session(standalone):
    with Sql(standalone.hive_port) as session:
        yield session


def names(session, query):
    session(query)
    return [column[0] for column in session.cursor.description]


def test_columns_are_named_as_spark_names_them(session):
    assert names(session, f"select {', '.join(NAMES)} from {TABLE}") == list(NAMES.values())


def test_names_may_repeat(session):
    query = f"select id, id, 2 id, 1, 1 from {TABLE} order by 3"
    assert names(session, query) == ["id", "id", "id", "1", "1"]
    assert session(query) == [(1, 1, 2, 1, 1)]


@pytest.mark.parametrize(
    ("query", "sqlstate", "text"),
    [
        (f"select\n  idd from {TABLE}", "42703", "`idd` (at line 2, column 3); the nearest: `id`"),
        (f"select uper(s) from {TABLE}", "42883", "`uper` (at line 1, column 8); the nearest: `upper`"),
        ("select id from range(1) a, range(1) b", "42704", "it could be a.id or b.id"),
        (f"select s, count(*) from {TABLE}", "42803", "`s` is neither grouped nor aggregated"),
        (f"select 1, a + 1 from {TABLE}", "42K09", "(at line 1, column 11)"),
        ("select * from (select 1 +) t", "42601", "line 1, column 26"),
        ("select (select id from range(3))", "21000", "gave 3 rows"),
        ("select ?", "42P02", "1 parameter(s)"),
        ("with recursive r as (select 1) select * from r", "0A000", "WITH RECURSIVE is not supported"),
        ("update t set a = 1", "0A000", "UPDATE is not supported (at line 1, column 1)"),
    ],
)
def test_an_error_says_what_and_where(session, query, sqlstate, text):
    with pytest.raises(SqlError) as error:
        session(query)
    assert text in str(error.value)
    assert error.value.sqlstate == sqlstate


LARGE = {
    "operators": ("select id" + " + 1" * 60 + " from range(1)", 60),
    "conditions": (
        "select count(*) from range(9) where id = 0" + "".join(f" or id = {n}" for n in range(5, 1000)),
        5,
    ),
    "parentheses": ("select " + "(" * 190 + "1" + ")" * 190, 1),
    "calls": ("select " + "abs(" * 60 + "id" + ")" * 60 + " from range(1)", 0),
    "subqueries": ("select n + 1 n from (" * 90 + "select id n from range(1)" + ")" * 90, 90),
    "unions": ("select sum(n) from (select 1 n" + " union all select 1" * 299 + ")", 300),
}


@pytest.mark.parametrize("kind", LARGE)
def test_a_large_query_within_the_limits_runs(session, kind):
    query, answer = LARGE[kind]
    assert session(query) == [(answer,)]


TOO_LARGE = {
    "operators": "select 1" + " + 1" * 20_000,
    "parentheses": "select " + "(" * 20_000 + "1" + ")" * 20_000,
    "definitions": "with t0 as (select 1 n)"
    + "".join(f", t{n + 1} as (select * from t{n} union all select * from t{n})" for n in range(40))
    + " select * from t40",
    "aliases": "select id a0" + "".join(f", a{n} + a{n} a{n + 1}" for n in range(40)) + " from range(1)",
}


@pytest.mark.parametrize("kind", TOO_LARGE)
def test_a_query_past_the_limits_is_an_error(session, kind):
    with pytest.raises(SqlError, match=r"too deeply|too large"):
        session(TOO_LARGE[kind])
    assert session("select 1") == [(1,)]
