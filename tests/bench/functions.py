"""Times the commonest scalar functions on several engines, over the same Parquet files.

Each function is applied to every row and its results are folded into one number, which the engines must
agree on. The time is the best of --runs, and includes reading the columns.
"""

import argparse
import logging
import sys
import tempfile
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

#: A number for each row, by the function that does the work.
CASES = {
    "substr": "length(substr(name, 4, 14))",
    "concat": "length(concat(name, '/', tags))",
    "concat_ws": "length(concat_ws('|', name, tags, logged))",
    "upper": "length(upper(name))",
    "trim": "length(trim(name))",
    "replace": "length(replace(url, 'items', 'i'))",
    "instr": "instr(url, 'page')",
    "split": "length(split(tags, ',')[2])",
    "regexp_extract": "length(regexp_extract(url, 'items/([0-9]+)', 1))",
    "regexp_replace": "length(regexp_replace(name, '[0-9]+', '#'))",
    "get_json_object": "length(get_json_object(body, '$.buyer.city'))",
    "md5": "ascii(md5(name))",
    "round": "round(amount, 2)",
    "year": "year(day)",
    "datediff": "datediff(day, '2020-01-01')",
    "date_add": "unix_date(date_add(day, 30))",
    "to_date": "unix_date(to_date(logged))",
    "date_format": "ascii(date_format(day, 'dd MMM yyyy'))",
    "from_unixtime": "ascii(from_unixtime(seconds, 'HH:mm:ss yyyy-MM-dd'))",
    "unix_timestamp": "unix_timestamp(logged)",
}


def generate(folder: Path, rows: int) -> None:
    """One file for each core, so that no engine has to split one."""
    folder.mkdir(parents=True)
    for part in range(CORES):
        bounds = {"first": rows * part // CORES, "last": rows * (part + 1) // CORES}
        duckdb.execute(f"copy ({EVENTS}) to '{folder}/{part}.parquet'", bounds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--engines", default="spark,skep", help="any of spark, skep, skep+2")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    logging.disable()  # Clients log every refused connection while a server starts.

    engines = options.engines.split(",")
    results: dict[str, list[tuple[float, Rows]]] = {name: [] for name in CASES}
    with tempfile.TemporaryDirectory() as data:
        generate(Path(data) / "events", options.rows)
        for name in engines:
            with tempfile.TemporaryDirectory() as home, ENGINES[name](Path(data), Path(home)) as engine:
                for function, expression in CASES.items():
                    results[function].append(
                        best_of(options.runs, engine, f"select sum({expression}) from events")
                    )

    print("function", *engines, sep="\t")
    wrong = 0
    for function, timed in results.items():
        agree = all(same_answer(timed[0][1], rows) for _, rows in timed)
        wrong += not agree
        print(
            function,
            *(f"{seconds:.3f} s" for seconds, _ in timed),
            *([] if agree else ["ANSWER DIFFERS"]),
            sep="\t",
        )
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
