"""A generated table of events, and statements over it timed on several engines."""

import argparse
import logging
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import duckdb

from bench.answers import same_answer
from bench.engines import CORES, ENGINES, Rows
from bench.suite import best_of

EVENTS = """
    select
        ((i * 7919) % 100000 / 37.0)::double as amount,
        date '2015-01-01' + (i % 3650)::int as day,
        strftime(timestamp '2020-01-01' + to_seconds(i * 61), '%Y-%m-%d %H:%M:%S') as logged,
        1577836800 + i * 61 as seconds,
        ' Customer ' || (i * 31) % 50021 || ' of region ' || i % 25 || ' ' as name,
        'red,green,item' || i % 997 || ',blue' as tags,
        'https://shop' || i % 89 || '.example.com/items/' || i || '?page=' || i % 13 as url,
        to_json({'id': i, 'tags': ['a', 'b'], 'buyer': {'city': 'City ' || i % 311}})::varchar as body
    from range($first, $last) t(i)
"""


def generate(folder: Path, rows: int) -> None:
    """One file for each core, so that no engine has to split one."""
    folder.mkdir(parents=True)
    for part in range(CORES):
        bounds = {"first": rows * part // CORES, "last": rows * (part + 1) // CORES}
        duckdb.execute(f"copy ({EVENTS}) to '{folder}/{part}.parquet'", bounds)


def compare(
    about: str, statements: Mapping[str, str], setup: Sequence[str] = (), *, default_rows: int
) -> int:
    """Prints a line for each statement. The exit status tells whether the engines agreed."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--rows", type=int, default=default_rows)
    parser.add_argument("--engines", default="spark,skep", help="any of spark, skep, skep+2")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    logging.disable()  # Clients log every refused connection while a server starts.

    engines = options.engines.split(",")
    results: dict[str, list[tuple[float, Rows]]] = {case: [] for case in statements}
    with tempfile.TemporaryDirectory() as data:
        generate(Path(data) / "events", options.rows)
        for name in engines:
            with tempfile.TemporaryDirectory() as home, ENGINES[name](Path(data), Path(home)) as engine:
                for statement in setup:
                    engine.run(statement)
                for case, statement in statements.items():
                    results[case].append(best_of(options.runs, engine, statement))

    print("", *engines, sep="\t")
    wrong = 0
    for case, timed in results.items():
        agree = all(same_answer(timed[0][1], rows) for _, rows in timed)
        wrong += not agree
        print(
            case, *(f"{seconds:.3f} s" for seconds, _ in timed), "" if agree else "ANSWER DIFFERS", sep="\t"
        )
    return 1 if wrong else 0
