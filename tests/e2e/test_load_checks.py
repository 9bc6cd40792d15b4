"""What LOAD DATA refuses, what it warns of, and the ways in which people save text."""

import bz2
import gzip
import re
import zlib

import pyarrow as pa
import pyarrow.parquet
import pytest

from support.client import Sql, SqlError

COMMAS = "ROW FORMAT DELIMITED FIELDS TERMINATED BY ','"
TEXT = "1,苏州,10\n2,b,20\n".encode()
ROWS = [(1, "苏州", 10), (2, "b", 20)]


@pytest.fixture
def load(standalone, database):
    """Loads bytes into a new table, and returns its rows and the client's log."""
    with Sql(standalone.hive_port) as sql:

        def load(content, name="rows.csv", clause=COMMAS):
            file = standalone.files / database / name
            file.parent.mkdir()
            file.write_bytes(content)
            sql(f"CREATE TABLE {database} (id int, city string, n int) {clause}")
            sql(f"LOAD DATA LOCAL INPATH '{file}' INTO TABLE {database}")
            warnings = [line for line in sql.cursor.fetch_logs() if f"{name}: " in line]
            return sql(f"SELECT * FROM {database} ORDER BY id"), "\n".join(warnings)

        yield load


def parquet(**columns):
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain", TEXT),
        ("windows.csv", b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n")),
        ("unended.csv", TEXT.rstrip()),
        ("closing_commas.csv", TEXT.replace(b"\n", b",\n")),
        ("two_members.gz", gzip.compress(TEXT[:5]) + gzip.compress(TEXT[5:])),
        ("two_streams.bz2", bz2.compress(TEXT[:5]) + bz2.compress(TEXT[5:])),
        ("rows.deflate", zlib.compress(TEXT)),
        ("rows.zst", pa.compress(TEXT, "zstd", asbytes=True)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_sound_file_loads_quietly(load, name, content):
    assert load(content, name) == (ROWS, "")


def test_another_encoding(load):
    clause = f"{COMMAS} TBLPROPERTIES ('serialization.encoding'='GBK')"
    assert load(TEXT.decode().encode("gbk"), clause=clause) == (ROWS, "")


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (TEXT.replace(b",", b";"), "lack the table's delimiter ','.*seems to use ';'"),
        (TEXT.replace(b",", b"\t"), r"seems to use '\\t'"),
        (b"id,city,n\n" + TEXT, "looks like a header.*skip.header.line.count"),
        (b"Number,Town,Total\n" + TEXT, "looks like a header"),
        (b'1,"a,b",10\n', "quoted fields.*OpenCSVSerde"),
        (b"1,a,10,more\n", "more than 3 fields"),
        (TEXT + b"3,c\n", "1 of its first 3 rows have fewer than 3 fields"),
        (TEXT + b"\n,,\n", "2 of its first 4 lines are empty"),
        (b"1,a, 10\n2,b,ten\n", "in 2 of its first 2 rows n is not INT"),
        (TEXT.decode().encode("gbk"), "not all UTF-8.*serialization.encoding"),
    ],
    ids=["semicolons", "tabs", "names", "labels", "quotes", "long", "short", "blank", "words", "gbk"],
)
def test_a_doubtful_file_loads_with_a_warning(load, content, warning):
    assert re.search(warning, load(content)[1])


def test_a_missing_column_is_pointed_out(load):
    rows, warnings = load(parquet(id=[1], town=["a"], n=[2]), "a.parquet", "STORED AS PARQUET")
    assert rows == [(1, None, 2)]
    assert "it has no column city" in warnings


@pytest.mark.parametrize(
    ("content", "name", "clause", "error"),
    [
        *(
            (TEXT, "a.csv", f"STORED AS {stored_as}", "is text .*but the table is stored as")
            for stored_as in ["PARQUET", "ORC", "AVRO", "SEQUENCEFILE"]
        ),
        (parquet(id=[1]), "a.parquet", COMMAS, "is Parquet, but the table is stored as text"),
        (parquet(id=[1]), "a.parquet", "STORED AS ORC", "is Parquet, but the table is stored as ORC"),
        (parquet(id=[[1]]), "a.parquet", "STORED AS PARQUET", "cannot be read as the table's INT"),
        (parquet(id=[1])[:-20], "a.parquet", "STORED AS PARQUET", "truncated"),
        (gzip.compress(TEXT), "a.csv", COMMAS, r"name must end in \.gz"),
        (TEXT, "a.gz", COMMAS, r"a\.gz"),
        (TEXT, "a.lzo", COMMAS, "LZO"),
        (TEXT.decode().encode("utf-16"), "a.csv", COMMAS, "UTF-16"),
        (TEXT, "a.json", "STORED AS JSONFILE", "not one JSON object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_impossible_file_is_refused(load, content, name, clause, error):
    with pytest.raises(SqlError, match=error):
        load(content, name, clause)
