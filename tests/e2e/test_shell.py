"""`skep sql`, with its own engine and as a client of a server."""

import csv
import io
import json
import os
import signal
import subprocess

import pytest

from support.flight import skep, url
from support.server import Server, binary, free_port, wait_until

SLOW = "SELECT max(hash(id)) FROM range(1000000000000)"
ROWS = """SELECT * FROM VALUES (1, '蜂巢', true, 1.5), (20, NULL, NULL, NULL) AS t (id, `名字`, ok, price)"""


def started(*arguments):
    """A shell whose first statement has ended."""
    process = subprocess.Popen(
        [binary(), *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    assert process.stderr.readline().startswith("1 row")
    return process


def test_a_script_prints_aligned_tables_and_its_tables_stay(shell, database, tmp_path):
    script = tmp_path / "script.sql"
    script.write_text(f"""-- a comment; with a semicolon
        CREATE DATABASE {database}; USE {database};
        CREATE TABLE t (n DECIMAL(4,1), s STRING, a ARRAY<INT>);
        INSERT INTO t VALUES (1, 'a;b', array(1, 2)), (-20.5, NULL, NULL)""")
    done = skep(*shell, "-f", script)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "2 rows written" in done.stderr
    assert skep(*shell, "-e", f"USE {database}", "-e", "SELECT * FROM t ORDER BY n").stdout.splitlines() == [
        "+-------+------+-------+",
        "|     n | s    | a     |",
        "+-------+------+-------+",
        "| -20.5 | NULL | NULL  |",
        "|   1.0 | a;b  | [1,2] |",
        "+-------+------+-------+",
    ]


def test_standard_input_settings_and_a_long_result(shell):
    done = skep(*shell, "--hiveconf", "rows=30000", stdin="SELECT id FROM range(${rows}) ORDER BY id;")
    assert [int(line.strip("| ")) for line in done.stdout.splitlines()[3:-1]] == list(range(30000))


def test_the_first_failure_ends_a_script(shell):
    done = skep(*shell, "-e", "SELECT 'before'; SELECT * FROM nowhere; SELECT 'after'")
    assert done.returncode == 1
    assert "before" in done.stdout and "after" not in done.stdout
    assert "[TABLE_OR_VIEW_NOT_FOUND]" in done.stderr.splitlines()[-1]


def test_warnings_go_to_standard_error(shell):
    done = skep(*shell, "-e", "CREATE ROLE warned; DROP ROLE warned")
    assert done.returncode == 0
    assert done.stderr.count("only while authentication is on") == 2


def test_tables_line_up_whatever_they_hold(shell):
    rows = r"VALUES (7, '蜂巢'), (NULL, 'a\tb'), (-100, 'two\nlines') AS t (n, text)"
    assert skep(*shell, "-e", f"SELECT * FROM {rows}").stdout.splitlines() == [
        "+------+-------+",
        "|    n | text  |",
        "+------+-------+",
        "|    7 | 蜂巢  |",
        r"| NULL | a\tb  |",
        "| -100 | two   |",
        "|      | lines |",
        "+------+-------+",
    ]


@pytest.mark.parametrize(
    "flags, expected",
    [
        (["--outputformat=csv2"], "id,名字,ok,price\n1,蜂巢,true,1.5\n20,NULL,NULL,NULL\n"),
        (
            ["--outputformat", "tsv2", "--showHeader=false", "--nullemptystring=true"],
            "1\t蜂巢\ttrue\t1.5\n20\t\t\t\n",
        ),
        (
            ["--outputFormat=DSV", "--delimiterForDSV=;", "--showHeader=false", "--maxWidth=9", "--color"],
            "1;蜂巢;true;1.5\n20;NULL;NULL;NULL\n",
        ),
        (
            ["--outputformat=vertical"],
            "id     1\n名字   蜂巢\nok     true\nprice  1.5\n\n"
            "id     20\n名字   NULL\nok     NULL\nprice  NULL\n\n",
        ),
        (
            ["--outputformat=json"],
            '{"resultset":[\n{"id":1,"名字":"蜂巢","ok":true,"price":1.5},\n'
            '{"id":20,"名字":null,"ok":null,"price":null}\n]}\n',
        ),
        (
            ["--outputformat=jsonfile"],
            '{"id":1,"名字":"蜂巢","ok":true,"price":1.5}\n{"id":20,"名字":null,"ok":null,"price":null}\n',
        ),
        (
            ["--showHeader=false"],
            "+----+------+------+------+\n|  1 | 蜂巢 | true |  1.5 |\n"
            "| 20 | NULL | NULL | NULL |\n+----+------+------+------+\n",
        ),
    ],
)
def test_beelines_formats(standalone, flags, expected):
    done = skep(
        "sql", "-u", url(standalone), "--silent=true", *flags, "-e", f"SET mapreduce.job.name=x; {ROWS}"
    )
    assert (done.stdout, done.stderr) == (expected, "")


def test_awkward_values_survive_csv_and_json(shell):
    sql = r"""SELECT 'a,b' a, '"q' b, 'x\ny' c, 'say "hi"' d, double('NaN') e, array(1, 2) f"""
    values = ["a,b", '"q', "x\ny", 'say "hi"', "NaN", "[1,2]"]

    def shown(*flags, query=sql):
        return skep(*shell, *flags, "-e", query).stdout

    assert list(csv.reader(io.StringIO(shown("--outputformat=csv2")))) == [list("abcdef"), values]
    assert shown("--outputformat=csv2", "--quoting=false", "--showHeader=false") == ",".join(values) + "\n"
    assert json.loads(shown("--outputformat=json")) == {"resultset": [dict(zip("abcdef", values))]}
    assert json.loads(shown("--outputformat=json", query=f"{sql} LIMIT 0")) == {"resultset": []}
    assert shown("--outputformat=tsv2", query=f"{sql} LIMIT 0") == "a\tb\tc\td\te\tf\n"


def test_a_script_as_beeline_takes_it(shell, tmp_path):
    (tmp_path / "init.sql").write_text("SET hivevar:greeting=hello;")
    (tmp_path / "inner.sql").write_text("SELECT '${greeting} ${hivevar:who}';")
    lines = [
        "\ufeff# it's a comment",
        "!set outputformat tsv2",
        '!sh echo "it\'s" ${who};',
        "!run ${folder}/inner.sql",
        "source ${folder}/inner.sql;",
        "SELECT true",
        "!= false;",
        "!quit",
        "SELECT 'never';",
    ]
    (tmp_path / "main.sql").write_bytes("\r\n".join(lines).encode())
    variables = ["--hivevar", "who=a; echo $HOME", f"--hivevar=folder={tmp_path}"]
    files = ["-i", tmp_path / "init.sql", "-f", tmp_path / "main.sql"]
    done = skep(*shell, *variables, *files, "--showHeader=false", "--silent")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == ["it's a; echo $HOME", *["hello a; echo $HOME"] * 2, "true"]


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_any_line_break_ends_a_comment_or_a_command(shell, tmp_path, end):
    lines = ["-- it's first", "SELECT 1 -- one", "+ 1;", "# next", "!sh echo three", "SELECT nothing;"]
    (file := tmp_path / "job.sql").write_bytes(end.join(lines).encode())
    for source in [["-e", end.join(lines)], ["-f", file]]:
        done = skep(*shell, "--outputformat=csv2", "--showHeader=false", *source)
        assert (done.returncode, done.stdout) == (1, "2\nthree\n"), done.stderr
    assert f"In {file}, line 6:\n  SELECT nothing;\n" in done.stderr


def test_a_script_of_many_comments_is_read_in_one_pass(tmp_path):
    script = "# a comment; of beeline's kind, and it's long\n" * 200_000 + "SELECT 'end'"
    assert "end" in skep("sql", f"--data-dir={tmp_path}", stdin=script).stdout


def test_a_glob_or_two_dashes_in_a_value_open_no_comment(shell):
    script = "SET a=/x/${b}/*; SET c=load--daily;\nSET d=/y/day=*/z; /* real */ SELECT '${c} ${d}'"
    done = skep(*shell, "--outputformat=csv2", "--showHeader=false", "-e", script)
    assert done.stdout == "load--daily /y/day=*/z\n", done.stderr


def test_beelines_url_for_one_server(standalone):
    address = f"jdbc:hive2://127.0.0.1:{standalone.hive_port}"
    query = "SELECT concat_ws(' ', current_user(), current_database(), '${k}', '${hivevar:v}')"
    done = skep("sql", "-u", f"{address}/default;user=ann?k=conf#v=variable", "-e", query)
    assert "| ann default conf variable " in done.stdout, done.stderr
    assert "| bob " in skep("sql", stdin=f"!connect {address} bob\nSELECT current_user();").stdout


def test_no_text_commands_the_terminal(shell):
    query = "SELECT 'a\x1b[2J\x9b2J\x7f' AS `b\x9b`"
    for layout in ["table", "json"]:
        done = skep(*shell, "-v", f"--outputformat={layout}", "-e", query)
        assert not set("\x1b\x9b\x7f") & set(done.stdout + done.stderr)
    assert json.loads(done.stdout) == {"resultset": [{"b\x9b": "a\x1b[2J\x9b2J\x7f"}]}


def test_a_script_goes_on_when_nobody_reads_its_log(shell):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as log:
        command = [binary(), *shell, "-e", "SELECT 1; SELECT 'last'"]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=log, text=True)
    assert (done.returncode, "last" in done.stdout) == (0, True)


def test_verbose_shows_statements_but_no_secret(shell):
    done = skep(*shell, "-v", "-e", "SET my.password=hunter2; SELECT 'plain'; SELEC 'hunter2' AS password")
    assert "> SELECT 'plain'" in done.stderr and "PARSE_SYNTAX_ERROR" in done.stderr
    assert "hunter2" not in done.stderr + done.stdout


def test_connect_changes_the_server_and_never_falls_back(standalone, tmp_path):
    data = tmp_path / "data"
    script = f"""!connect {url(standalone)} ann '' org.apache.hive.jdbc.HiveDriver
        SELECT concat(current_user(), ${{n}});
        !connect grpc://127.0.0.1:{free_port()}
        SELECT 'lost';"""
    done = skep("sql", f"--data-dir={data}", "--hivevar=n=7", "--force=true", stdin=script)
    assert "| ann7 " in done.stdout and "lost" not in done.stdout
    assert done.returncode == 3 and "there is no session" in done.stderr
    assert not data.exists()


def test_errors_point_at_the_place_and_suggest(shell, database, tmp_path):
    script = tmp_path / "job.sql"
    script.write_text(f"""CREATE DATABASE {database}; USE {database}; CREATE TABLE orders (name STRING);
SELECT '蜂巢',
  '蜂巢', nmae FROM orders;
SELECT * FROM ordres;
SELECT * FROM orders WHRE name = 'a';
USE {database[:-1]};
SELECT raise_error('no');
!nonsense
SELECT 'last'""")
    done = skep(*shell, "--force", "--silent", "-f", script)
    assert done.returncode == 1 and "last" in done.stdout
    assert "the nearest: `name`" in done.stderr
    assert [line for line in done.stderr.splitlines() if not line.startswith("Error: ")] == [
        f"In {script}, line 3:",
        "    '蜂巢', nmae FROM orders;",
        "            ^^^^",
        f"In {script}, line 4:",
        "  SELECT * FROM ordres;",
        "                ^^^^^^ did you mean orders?",
        f"In {script}, line 5:",
        "  SELECT * FROM orders WHRE name = 'a';",
        "                       ^^^^ did you mean WHERE?",
        f"In {script}, line 6:",
        f"  USE {database[:-1]};",
        f"      {'^' * (len(database) - 1)} did you mean {database}?",
        f"In {script}, line 7:",
        f"In {script}, line 8:",
    ]


@pytest.mark.parametrize("how, status", [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_a_script(shell, how, status):
    with started(*shell, "--force", "-e", f"SELECT 1; {SLOW}; SELECT 'after'") as process:
        process.send_signal(how)
        assert process.wait(timeout=60) == status
        assert "after" not in process.stdout.read()


def test_a_scheduler_stops_the_statement_and_hears_of_a_lost_server(tmp_path):
    with Server(tmp_path) as server:

        def is_busy():
            return server.metrics()["skep_statements_running"] > 0

        for end, status in [(subprocess.Popen.terminate, 143), (lambda _: server.kill(), 4)]:
            wait_until(lambda: not is_busy(), "an idle server")
            with started("sql", "-u", url(server), "-e", f"SELECT 1; {SLOW}") as process:
                wait_until(is_busy, "the statement")
                end(process)
                assert process.wait(timeout=60) == status


def test_mistakes_are_named_and_have_their_exit_status(standalone, tmp_path):
    (tmp_path / "loop.sql").write_text(f"!run {tmp_path}/loop.sql")
    (tmp_path / "utf16.sql").write_text("SELECT 1", encoding="utf-16")
    server = ["-u", url(standalone)]
    for arguments, status, text in [
        (["-u", f"grpc://127.0.0.1:{free_port()}"], 3, "Connection refused"),
        (["-u", f"grpc://127.0.0.1:{standalone.hive_port}"], 3, "Flight SQL port"),
        (["-u", "http://127.0.0.1"], 3, "the URL must be"),
        (["-u", "jdbc:hive2://127.0.0.1:port/"], 3, "the URL must look like"),
        (["-u", f"jdbc:hive2://127.0.0.1:{standalone.http_port}"], 3, "skep's HiveServer2 port"),
        (["-u", f"jdbc:hive2://127.0.0.1:{standalone.hive_port}/;ssl=true"], 3, "cannot connect"),
        (["-u", f"jdbc:hive2://127.0.0.1:{standalone.hive_port}/;initFile=a.sql"], 3, "-i"),
        (["-u", url(standalone, tls=True)], 3, "cannot connect"),
        (["-u", url(standalone) + "/nowhere"], 3, "database"),
        ([*server, f"--data-dir={tmp_path}"], 2, "cannot be used with"),
        ([*server, "--outputformat=xml"], 2, "csv2"),
        (["-f", tmp_path / "missing.sql"], 2, "missing.sql"),
        (["-f", tmp_path / "utf16.sql"], 2, "UTF-8"),
        ([*server, "-e", "!sh false"], 1, "false failed"),
        ([*server, "-e", "!set silent maybe"], 1, "true or false"),
        ([*server, "-e", "!connect"], 1, "!connect URL"),
        ([*server, "-f", tmp_path / "loop.sql"], 1, "run itself"),
    ]:
        done = skep("sql", *arguments, stdin="SELECT 1")
        assert done.returncode == status and text in done.stderr, done.stderr
