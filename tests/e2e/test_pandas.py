"""pandas through ADBC."""

import datetime
from decimal import Decimal

import pandas as pd
import pytest

from support import flight


@pytest.fixture
def connection(standalone, database):
    with standalone.session() as sql:
        sql(f"CREATE DATABASE {database}")
        sql(f"""CREATE TABLE {database}.harvests STORED AS PARQUET AS SELECT * FROM VALUES
            (1, '蜂', 2.5D, 1.50, true, DATE '2024-06-01', TIMESTAMP '2024-06-01 09:30:00.25', array(1, 2)),
            (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
            AS t(id, site, kilos, price, sold, day, taken, frames)""")
    options = {"schema": database, "spark.sql.ansi.doubleQuotedIdentifiers": "true"}
    with flight.connect(standalone) as connection:
        connection.adbc_connection.set_options(**{flight.SESSION_OPTION + k: v for k, v in options.items()})
        yield connection


def test_a_query_gives_each_column_its_type(connection):
    frame = pd.read_sql("SELECT * FROM harvests ORDER BY id", connection)
    assert {name: str(frame.dtypes[name]) for name in ["id", "site", "kilos", "taken"]} == {
        "id": "int32",
        "site": "str",
        "kilos": "float64",
        "taken": "datetime64[us]",
    }
    assert list(frame.pop("frames")[0]) == [1, 2]
    moment = pd.Timestamp("2024-06-01 09:30:00.25")
    assert list(frame.iloc[0]) == [1, "蜂", 2.5, Decimal("1.50"), True, datetime.date(2024, 6, 1), moment]
    assert frame.iloc[1, 1:].isna().all()


def test_arrow_types_keep_decimals_and_null_booleans(connection):
    frame = pd.read_sql("SELECT price, sold FROM harvests ORDER BY id", connection, dtype_backend="pyarrow")
    assert [str(dtype) for dtype in frame.dtypes] == ["decimal128(3, 2)[pyarrow]", "bool[pyarrow]"]
    assert frame["sold"].isna().tolist() == [False, True]


def test_a_table_is_read_by_name(connection):
    assert pd.read_sql("harvests", connection).shape == (2, 8)
    chosen = pd.read_sql_table("harvests", connection, index_col="id", columns=["kilos"])
    assert chosen.loc[1].to_dict() == {"kilos": 2.5}
    with pytest.raises(ValueError, match="Table missing not found"):
        pd.read_sql_table("missing", connection)


def test_results_of_no_rows_and_of_many_batches(connection):
    empty = pd.read_sql_query("SELECT id, site FROM harvests WHERE id < 0", connection)
    assert (len(empty), list(empty.columns)) == (0, ["id", "site"])
    many = pd.read_sql_query("SELECT id, concat('row ', id) AS name FROM range(200000)", connection)
    assert (len(many), many["id"].sum(), many["name"].nunique()) == (200000, 19999900000, 200000)


def test_an_error_names_its_cause_and_the_connection_goes_on(connection):
    with pytest.raises(pd.errors.DatabaseError, match="UNRESOLVED_COLUMN"):
        pd.read_sql_query("SELECT weight FROM harvests", connection)
    assert pd.read_sql_query("SELECT count(*) AS n FROM harvests", connection)["n"][0] == 2


def test_only_double_quotes_around_names_change_meaning(connection, standalone, database):
    query = """SELECT '"id"' AS "a ""b"" `c` \\", /* " */ "id" AS `"d"` FROM "harvests" WHERE id = 1 -- \""""
    assert pd.read_sql_query(query, connection).to_dict("list") == {'a "b" `c` \\': ['"id"'], '"d"': [1]}
    assert flight.rows(connection, 'SET greeting="hello"') == [("greeting", '"hello"')]
    with pytest.raises(pd.errors.DatabaseError, match="PARSE_SYNTAX_ERROR"):
        pd.read_sql_query('SELECT "id', connection)
    flight.rows(connection, 'CREATE VIEW "ids" AS SELECT max("id") AS id FROM "harvests"')
    with standalone.session() as sql:
        assert sql(f'SELECT id, "id" FROM {database}.ids') == [(2, "id")]


def test_without_the_setting_a_query_works_and_a_table_is_refused_with_advice(
    connection, standalone, database
):
    with flight.connect(standalone) as plain:
        query = f'SELECT site IS DISTINCT FROM "蜂" AS other FROM {database}.harvests ORDER BY id'
        assert pd.read_sql(query, plain)["other"].tolist() == [False, True]
        for columns in [None, ["id"]]:
            with pytest.raises(pd.errors.DatabaseError, match="SET spark.sql.ansi.doubleQuotedIdentifiers"):
                pd.read_sql_table("harvests", plain, schema=database, columns=columns)


def test_a_frame_replaces_a_table_and_is_appended(connection):
    frame = pd.DataFrame({"site": ["heath"], "kilos": [1.5]})
    for mode in ["replace", "append"]:
        assert frame.to_sql("harvests", connection, if_exists=mode, index=False) == 1
    assert pd.read_sql("harvests", connection).to_dict("records") == 2 * frame.to_dict("records")
