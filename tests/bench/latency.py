"""Times a launch and a trivial statement, and weighs an idle server."""

import logging
import statistics
import tempfile
import time
from pathlib import Path

from bench.engines import memory_mib
from support.client import Sql
from support.server import Server

LAUNCHES = 10
STATEMENTS = 1000


def main() -> None:
    logging.disable()
    launches, idle, used, private, statements = [], [], [], [], []
    for _ in range(LAUNCHES):
        with tempfile.TemporaryDirectory() as home:
            started = time.perf_counter()
            with Server(Path(home)) as server, Sql(server.hive_port) as sql:
                idle.append(memory_mib(server.process.pid, "VmRSS"))
                assert sql("select 1") == [(1,)]
                launches.append(time.perf_counter() - started)
                used.append(memory_mib(server.process.pid, "VmRSS"))
                private.append(memory_mib(server.process.pid, "RssAnon"))
                for _ in range(STATEMENTS // LAUNCHES):
                    started = time.perf_counter()
                    sql("select 1")
                    statements.append(1000 * (time.perf_counter() - started))
    for what, values, unit in [
        ("launch to first answer, with a new data folder", launches, "s"),
        ("resident memory before any query", idle, "MiB"),
        ("resident memory after the first", used, "MiB"),
        ("the part of that which is not mapped from files", private, "MiB"),
        ("select 1 through PyHive", statements, "ms"),
    ]:
        print(f"{what}: median {statistics.median(values):.3g} {unit}, worst {max(values):.3g} {unit}")


if __name__ == "__main__":
    main()
