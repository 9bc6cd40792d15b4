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
#: beeline's, and what a program that exports rows would choose.
FETCH_SIZES = (1000, 10_000)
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


def timed_fetch(driver: Driver, server_pid: int) -> tuple[list[float], list[int]]:
    """Elapsed, client and server seconds, and the rows and characters that were read."""

    def clocks() -> list[float]:
        return [time.perf_counter(), cpu_seconds(driver.process.pid), cpu_seconds(server_pid)]

    before = clocks()
    size = driver.call("measure", "SELECT * FROM orders")
    return [after - start for after, start in zip(clocks(), before)], size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=2_000_000)
    parser.add_argument("--driver", default="2.3", help="the version of Hive's JDBC driver")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for folder in ("data", "client", "skep", "spark"):
            (work / folder).mkdir()
        data = work / "data"
        values = ", ".join(f"({value})::{kind} AS {name}" for name, (kind, value) in COLUMNS.items())
        duckdb.sql(f"COPY (SELECT {values} FROM range({arguments.rows}) t(n)) TO '{data}/orders.parquet'")
        columns = ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())

        kdc = Kdc(work / "kdc")
        stack.callback(kdc.stop)
        driver = Driver(arguments.driver, work / "client", kdc.kinit("alice"), java_options=())
        stack.callback(driver.stop)

        print(f"{arguments.rows} rows, JDBC {arguments.driver}, auth-conf, the fastest of {RUNS} runs\n")
        print("| server | rows per fetch | seconds | client CPU seconds | server CPU seconds |")
        print("|---|---|---|---|---|")
        sizes = []
        for name, start in (("skep", skep), ("spark", spark)):
            with (
                start(work / name, data, kdc) as (port, pid),
                driver.connect(f"jdbc:hive2://localhost:{port}/;saslQop=auth-conf;principal={PRINCIPAL}"),
            ):
                table = f"orders ({columns}) STORED AS PARQUET LOCATION 'file://{data}'"
                driver.call("update", f"CREATE EXTERNAL TABLE {table}")
                for fetch_size in FETCH_SIZES:
                    driver.call("fetch-size", fetch_size)
                    seconds, size = min(timed_fetch(driver, pid) for _ in range(RUNS))
                    sizes.append(size)
                    print(f"| {name} | {fetch_size} |", *(f"{s:.2f} |" for s in seconds), flush=True)
        if sizes != [[arguments.rows, sizes[0][1]]] * len(sizes):
            raise SystemExit(f"the fetches read different rows: {sizes}")


if __name__ == "__main__":
    main()
