"""Times one large JDBC fetch under Kerberos auth-conf, from skep and from a Spark Thrift Server.

The client reads every value on one thread. When its CPU time is close to the elapsed time, it is the limit.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import duckdb

from bench.engines import cpu_seconds, spark_thrift_server
from support.jdbc import Driver, kerberos_options
from support.lab import REALM, Kdc
from support.server import Server, free_port

PRINCIPAL = f"skep/localhost@{REALM}"
#: Each driver, and the part of the rows that it fetches: 2.3 makes a round trip for every row.
DRIVERS = {"4.1.0": 1.0, "2.3": 0.025}
FETCH_SIZE = 10_000
RUNS = 3

#: Each column's type, and its value in row `n`.
COLUMNS = {
    "id": ("BIGINT", "n"),
    "quantity": ("INT", "n % 50"),
    "price": ("DECIMAL(12,2)", "hash(n) % 10000000 / 100"),
    "weight": ("DOUBLE", "sqrt(n)"),
    "shipped": ("DATE", "DATE '2020-01-01' + (n % 2000)::INT"),
    "mode": ("STRING", "['air', 'rail', 'ship', 'truck'][n % 4 + 1]"),
    "note": ("STRING", "md5(n::VARCHAR) || md5((-n)::VARCHAR)"),
}


@contextmanager
def skep(home: Path, data: Path, kdc: Kdc) -> Iterator[tuple[int, int]]:
    with Server(home, *kdc.flags(), "--admin=alice", f"--allow-path={data}", env=kdc.env) as server:
        yield server.hive_port, server.process.pid


@contextmanager
def spark(home: Path, data: Path, kdc: Kdc) -> Iterator[tuple[int, int]]:
    settings = [
        "hive.server2.authentication=KERBEROS",
        f"hive.server2.authentication.kerberos.principal={PRINCIPAL}",
        f"hive.server2.authentication.kerberos.keytab={kdc.keytab('skep/localhost')}",
        "hive.server2.thrift.sasl.qop=auth-conf",
        "hive.server2.enable.doAs=false",
    ]
    options = " ".join(kerberos_options(home, kdc.env))
    env = {**kdc.kinit("skep/localhost"), "HADOOP_CONF_DIR": str(home), "SPARK_SUBMIT_OPTS": options}
    port = free_port()
    with spark_thrift_server(home, port, settings, env) as pid:
        yield port, pid


def timed_fetch(driver: Driver, rows: int, server_pid: int) -> tuple[list[float], list[int]]:
    """Elapsed, client and server seconds, and the rows and characters that were read."""

    def clocks() -> list[float]:
        return [time.perf_counter(), cpu_seconds(driver.process.pid), cpu_seconds(server_pid)]

    before = clocks()
    size = driver.call("measure", f"SELECT * FROM orders WHERE id < {rows}")
    return [after - start for after, start in zip(clocks(), before)], size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=2_000_000)
    total = parser.parse_args().rows
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for folder in ("data", "skep", "spark", *DRIVERS):
            (work / folder).mkdir()
        data = work / "data"
        values = ", ".join(f"({value})::{kind} AS {name}" for name, (kind, value) in COLUMNS.items())
        duckdb.sql(f"COPY (SELECT {values} FROM range({total}) t(n)) TO '{data}/orders.parquet'")
        columns = ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())
        table = f"IF NOT EXISTS orders ({columns}) STORED AS PARQUET LOCATION 'file://{data}'"

        kdc = Kdc(work / "kdc")
        stack.callback(kdc.stop)
        drivers = []
        for version in DRIVERS:
            drivers.append(Driver(version, work / version, kdc.kinit("alice"), java_options=()))
            stack.callback(drivers[-1].stop)

        print(f"auth-conf, {FETCH_SIZE} rows per fetch, the fastest of {RUNS} runs\n")
        print("| server | JDBC driver | rows | seconds | client CPU seconds | server CPU seconds |")
        print("|---|---|---|---|---|---|")
        sizes: dict[int, list[int]] = {}
        for name, start in (("skep", skep), ("spark", spark)):
            with start(work / name, data, kdc) as (port, pid):
                for driver in drivers:
                    rows = int(total * DRIVERS[driver.version])
                    with driver.connect(
                        f"jdbc:hive2://localhost:{port}/;saslQop=auth-conf;principal={PRINCIPAL}"
                    ):
                        driver.call("update", f"CREATE EXTERNAL TABLE {table}")
                        driver.call("fetch-size", FETCH_SIZE)
                        seconds, size = min(timed_fetch(driver, rows, pid) for _ in range(RUNS))
                    if size[0] != rows or size != sizes.setdefault(rows, size):
                        raise SystemExit(f"{name} gave other rows: {size}")
                    print(
                        f"| {name} | {driver.version} | {rows} |",
                        *(f"{s:.2f} |" for s in seconds),
                        flush=True,
                    )


if __name__ == "__main__":
    main()
