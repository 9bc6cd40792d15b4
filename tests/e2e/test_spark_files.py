"""Spark reads what skep writes, and skep reads what Spark writes, in every format and type.

Both engines build the same rows from the same SQL. Values are compared as the text of a cast, with
what Spark gives for the rows before any file is involved.
"""

import dataclasses
import functools
import uuid

import pytest
from pyspark.sql import SparkSession

from support.client import Sql
from support.jdbc import QUICK_START

#: Each column's type and its values at the edges. A row of NULLs follows them.
EDGES = {
    "flag": ("boolean", "true", "false", "true", "false"),
    "tiny": ("tinyint", "-128", "127", "0", "1"),
    "small": ("smallint", "-32768", "32767", "0", "1"),
    "whole": ("int", "-2147483648", "2147483647", "0", "1"),
    "big": ("bigint", "'-9223372036854775808'", "'9223372036854775807'", "0", "1"),
    "single": ("float", "'-3.4028235E38'", "'NaN'", "'1.5E-30'", "0.1"),
    "wide": ("double", "'-Infinity'", "'NaN'", "'1.7976931348623157E308'", "0.1"),
    "cents": ("decimal(9,2)", "-9999999.99", "9999999.99", "0", "1.10"),
    "money": ("decimal(18,4)", "-99999999999999.9999", "0.0001", "0", "100"),
    "twelve": ("decimal(28,0)", f"'-{'9' * 28}'", "128", "0", "-129"),
    "huge": ("decimal(38,10)", f"'-{'9' * 28}.{'9' * 10}'", f"'{'9' * 28}.{'9' * 10}'", "0", "0.5"),
    "words": ("string", "'林晚秋 🐝 é'", "'a \"quote\", a comma'", "'twelve bytes and more'", "'NULL'"),
    "limited": ("varchar(5)", "'abcde'", "'é'", "'a b'", "'x'"),
    "padded": ("char(4)", "'abcd'", "'é'", "'a b'", "'x'"),
    "bytes": ("binary", "unhex('00FF0A01')", "unhex('80')", "'text'", "unhex('FFFFFF')"),
    "day": ("date", "'0001-01-01'", "'9999-12-31'", "'1969-12-31'", "'1582-10-04'"),
    "moment": (
        "timestamp",
        "'0001-01-01 00:00:00'",
        "'9999-12-31 23:59:59.999'",
        "'1960-02-29 01:02:03.25'",
        "'2024-03-10 02:30:00'",
    ),
    "micros": (
        "timestamp",
        "'2024-01-02 03:04:05.000001'",
        "'9999-12-31 23:59:59.999999'",
        "'1960-02-29 01:02:03.000999'",
        "'1970-01-01 00:00:00.123456'",
    ),
    "list": ("array<int>", "array(1, null, 3)", "array()", "array(0)", "array(-1, -1)"),
    "lookup": ("map<string,double>", "map('a', 1.5, 'b', null)", "map()", "map('é', 0)", "map('k', -1)"),
    "numbered": ("map<int,date>", "map(1, '2020-01-02')", "map()", "map(-1, null)", "map(7, '1970-01-01')"),
    "pair": (
        "struct<n:int,t:timestamp>",
        "named_struct('n', 1, 't', '2020-01-02 03:04:05')",
        "named_struct('n', null, 't', null)",
        "named_struct('n', 2, 't', null)",
        "named_struct('n', null, 't', '1999-12-31 23:59:59.5')",
    ),
    "deep": (
        "array<struct<k:string,m:map<string,array<decimal(5,1)>>>>",
        "array(named_struct('k', 'a', 'm', map('x', array(1.5, null))), null)",
        "array(named_struct('k', null, 'm', null))",
        "array(named_struct('k', 'b', 'm', map('y', array(2))))",
        "array()",
    ),
}
NESTED = ("list", "lookup", "numbered", "pair", "deep")

#: Enough rows for several ORC row groups, with runs, outliers, repeats and NULLs among them.
BULK = {
    "id": ("bigint", "n"),
    "flag": ("boolean", "nullif(n % 3, 2) = 0"),
    "tiny": ("tinyint", "nullif(n div 200 % 100, 7)"),
    "spiky": ("bigint", "if(n % 97 = 0, n * 1000003L, n * 31 % 50) - 20"),
    "falling": ("int", "100000 - n * 3 - n % 2"),
    "wide": ("double", "nullif(n % 11, 1) / 4"),
    "cents": ("decimal(12,2)", "nullif(n * 7919 % 100003, 5) / 100"),
    "few": ("string", "concat('word ', nullif(n % 5, 3))"),
    "many": ("string", "concat('a longer line, number ', n)"),
    "day": ("date", "date_add(date'1965-01-01', n % 9000)"),
    "moment": ("timestamp", "(n - 500) * 12345 + 0.25"),
    "list": ("array<int>", "if(n % 4 > 0, array(n, null), null)"),
    "pair": ("struct<a:int,b:string>", "if(n % 6 > 0, named_struct('a', nullif(n % 7, 0), 'b', 'x'), null)"),
}
BULK_ROWS = 25_000


@dataclasses.dataclass
class Case:
    clause: str
    #: The columns of EDGES that the format, or Spark's use of it, cannot hold.
    without: tuple[str, ...] = ()
    spark_settings: tuple[str, ...] = ()


THROUGH_HIVE = ("spark.sql.hive.convertMetastoreParquet=false", "spark.sql.hive.convertMetastoreOrc=false")
ESCAPED = "ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' ESCAPED BY '\\\\' COLLECTION ITEMS TERMINATED BY ';'"
CASES = {
    "text": Case("STORED AS TEXTFILE"),
    "escaped": Case(ESCAPED),
    "sequence": Case("STORED AS SEQUENCEFILE"),
    "parquet": Case("STORED AS PARQUET"),
    "orc": Case("STORED AS ORC"),
    "avro": Case("STORED AS AVRO", without=("micros", "numbered")),
    # Hive 2's own readers and writers, which know only the hybrid calendar.
    "hive_parquet": Case(
        "STORED AS PARQUET", ("day", "moment", "list", "lookup", "numbered", "deep"), THROUGH_HIVE
    ),
    "hive_orc": Case("STORED AS ORC", ("day", "moment"), THROUGH_HIVE),
    "legacy_parquet": Case(
        "USING parquet",
        spark_settings=(
            "spark.sql.parquet.writeLegacyFormat=true",
            "spark.sql.parquet.datetimeRebaseModeInWrite=LEGACY",
            "spark.sql.parquet.int96RebaseModeInWrite=LEGACY",
        ),
    ),
    "micros_parquet": Case("USING parquet", (), ("spark.sql.parquet.outputTimestampType=TIMESTAMP_MICROS",)),
    "csv": Case("USING csv OPTIONS (header 'true')", without=("bytes", "micros", *NESTED)),
    "json": Case("USING json", without=("micros", "numbered")),
}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    home = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.extraJavaOptions": " ".join(
            [*QUICK_START, "-Duser.timezone=UTC", f"-Dderby.system.home={home}"]
        ),
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "spark.sql.ansi.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.legacy.createHiveTableByDefault": "true",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.storeAssignmentPolicy": "LEGACY",
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        "spark.ui.enabled": "false",
    }
    session = SparkSession.builder.master("local[1]").config(map=settings).enableHiveSupport().getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


@functools.cache
def answer(spark, query):
    return [tuple(row) for row in spark.sql(query).collect()]


class Engines:
    """Spark and skep, each with its own catalog, and tables that both declare on one folder."""

    def __init__(self, spark, skep, files):
        self.session, self.skep, self.files = spark, skep, files

    def spark(self, statement):
        return [tuple(row) for row in self.session.sql(statement).collect()]

    def table(self, columns, clause, properties=""):
        name = f"t_{uuid.uuid4().hex[:12]}"
        declared = ", ".join(f"{column} {definition[0]}" for column, definition in columns.items())
        (self.files / name).mkdir()
        for engine in (self.spark, self.skep):
            engine(f"CREATE TABLE {name} ({declared}) {clause} LOCATION '{self.files / name}' {properties}")
        return name

    def assert_both_ways(self, columns, rows, select, clause, properties=""):
        """Each engine writes `rows`, and the other must answer `select` as Spark does without files."""
        expected = answer(self.session, select.format(f"({rows}) source"))
        table = self.table(columns, clause, properties)
        self.skep(f"INSERT OVERWRITE TABLE {table} {rows}")
        assert self.spark(select.format(table)) == expected, "Spark reading skep's files"
        self.spark(f"INSERT OVERWRITE TABLE {table} {rows}")
        assert self.skep(select.format(table)) == expected, "skep reading Spark's files"


@pytest.fixture
def engines(spark, standalone):
    with Sql(standalone.hive_port) as skep:
        yield Engines(spark, skep, standalone.files)
    spark.sql("RESET")


def as_text(column, declared):
    if declared.startswith("char"):
        return f"rtrim({column})"
    return f"hex({column})" if declared == "binary" else f"cast({column} AS string)"


def edge_rows(columns):
    def row(number):
        values = (
            f"cast({(*values, 'NULL')[number]} AS {'string' if 'char' in declared else declared}) {column}"
            for column, (declared, *values) in columns.items()
        )
        return f"SELECT {number} id, {', '.join(values)}"

    return " UNION ALL ".join(map(row, range(5)))


def bulk_rows(columns):
    values = ", ".join(
        f"cast({value} AS {declared}) {column}" for column, (declared, value) in columns.items()
    )
    return f"SELECT {values} FROM (SELECT explode(sequence(0, {BULK_ROWS - 1})) n) numbers"


def checksums(columns, where="true"):
    """A sum for each column that changes if a value does, or moves to another row."""
    sums = (f"sum(crc32(concat(id, ':', cast({column} AS string))))" for column in columns)
    return f"SELECT count(*), {', '.join(sums)} FROM {{}} WHERE {where}"


@pytest.mark.parametrize("case", CASES)
def test_every_type_at_its_edges(engines, case):
    clause, without, settings = dataclasses.astuple(CASES[case])
    for setting in settings:
        engines.spark(f"SET {setting}")
    columns = {column: definition for column, definition in EDGES.items() if column not in without}
    texts = ", ".join(as_text(column, definition[0]) for column, definition in columns.items())
    select = f"SELECT id, {texts} FROM {{}} ORDER BY id"
    engines.assert_both_ways({"id": ("int",), **columns}, edge_rows(columns), select, clause)


@pytest.mark.parametrize(
    ("stored_as", "setting"),
    [
        *(("ORC", f"'orc.compress'='{codec}'") for codec in ["NONE", "ZLIB", "SNAPPY", "LZO", "LZ4", "ZSTD"]),
        *(("PARQUET", f"'parquet.compression'='{codec}'") for codec in ["SNAPPY", "GZIP", "ZSTD"]),
    ],
)
def test_columnar_codecs_and_row_groups(engines, stored_as, setting):
    # The filter makes each reader use the other's statistics, and seek past the first group.
    select = checksums(BULK, "id >= 12000 AND day > date'1965-02-01' AND few > 'a' AND cents >= 0")
    engines.assert_both_ways(
        BULK, bulk_rows(BULK), select, f"STORED AS {stored_as}", f"TBLPROPERTIES ({setting})"
    )


@pytest.mark.parametrize(
    ("stored_as", "codec"),
    [
        *(("TEXTFILE", codec) for codec in ["Gzip", "Default", "BZip2", "Snappy", "Lz4"]),
        ("SEQUENCEFILE", "Default"),
        ("SEQUENCEFILE", "Snappy"),
    ],
)
def test_hadoop_codecs(engines, stored_as, codec):
    for engine in (engines.spark, engines.skep):
        engine("SET hive.exec.compress.output=true")
        engine(
            f"SET mapreduce.output.fileoutputformat.compress.codec=org.apache.hadoop.io.compress.{codec}Codec"
        )
    if codec == "Snappy":
        engines.spark("SET mapreduce.output.fileoutputformat.compress.type=BLOCK")
    columns = {column: BULK[column] for column in ("id", "many")}
    engines.assert_both_ways(columns, bulk_rows(columns), checksums(columns), f"STORED AS {stored_as}")


@pytest.mark.parametrize("codec", ["deflate", "snappy", "bzip2", "zstandard"])
def test_avro_codecs(engines, codec):
    engines.spark("SET hive.exec.compress.output=true")
    engines.spark(f"SET avro.output.codec={codec}")
    columns = {column: BULK[column] for column in ("id", "many", "list")}
    properties = f"TBLPROPERTIES ('avro.output.codec'='{codec}')"
    engines.assert_both_ways(columns, bulk_rows(columns), checksums(columns), "STORED AS AVRO", properties)


def test_open_csv(engines):
    rows = "SELECT 1 id, 'a, \"b\"' text UNION ALL SELECT 2, '' UNION ALL SELECT 3, ' 林 '"
    clause = "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'"
    select = "SELECT cast(id AS int) n, text FROM {} ORDER BY n"
    engines.assert_both_ways({"id": ("string",), "text": ("string",)}, rows, select, clause)


@pytest.mark.parametrize("stored_as", ["PARQUET", "ORC"])
def test_a_session_zone_keeps_the_wall_clock(engines, stored_as):
    for engine in (engines.spark, engines.skep):
        engine("SET spark.sql.session.timeZone=Asia/Kathmandu")
    zones = engines.session._jvm.java.util.TimeZone
    zones.setDefault(zones.getTimeZone("Asia/Kathmandu"))
    try:
        rows = "SELECT timestamp'2024-01-01 00:00:00.5' t UNION ALL SELECT timestamp'1969-06-01 12:00:00.5'"
        select = "SELECT cast(t AS string) s FROM {} ORDER BY s"
        engines.assert_both_ways({"t": ("timestamp",)}, rows, select, f"STORED AS {stored_as}")
    finally:
        zones.setDefault(zones.getTimeZone("UTC"))


def test_orc_from_another_zone_keeps_its_wall_clock(engines):
    table = engines.table({"t": ("timestamp",)}, "STORED AS ORC")
    engines.spark("SET spark.sql.session.timeZone=Asia/Kathmandu")
    zones = engines.session._jvm.java.util.TimeZone
    zones.setDefault(zones.getTimeZone("Asia/Kathmandu"))
    try:
        engines.spark(f"INSERT INTO {table} SELECT timestamp'2024-01-01 00:00:00'")
    finally:
        zones.setDefault(zones.getTimeZone("UTC"))
    found = engines.skep(f"SELECT cast(t AS string) FROM {table} WHERE t = timestamp'2024-01-01 00:00:00'")
    assert found == [("2024-01-01 00:00:00",)]


def test_the_last_second_of_1969_in_orc(engines):
    table = engines.table({"t": ("timestamp",)}, "STORED AS ORC")
    engines.skep(f"INSERT INTO {table} VALUES (timestamp'1969-12-31 23:59:59.5')")
    for engine in (engines.spark, engines.skep):
        assert engine(f"SELECT cast(t AS string) FROM {table}") == [("1969-12-31 23:59:59.5",)]


def test_spark_buckets_are_not_taken_for_hives(engines):
    folder = engines.files / f"buckets_{uuid.uuid4().hex}"
    declaration = f"(id bigint) USING parquet CLUSTERED BY (id) INTO 4 BUCKETS LOCATION '{folder}'"
    engines.spark(f"CREATE TABLE {folder.name} {declaration}")
    engines.spark(f"INSERT INTO {folder.name} SELECT explode(sequence(1, 40))")
    engines.skep(f"CREATE TABLE {folder.name} {declaration}")
    for number in (1, 2, 3, 40):
        assert engines.skep(f"SELECT id FROM {folder.name} WHERE id = {number}") == [(number,)]
