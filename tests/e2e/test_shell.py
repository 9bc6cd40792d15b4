"""`skep sql`, with its own engine and as a client of a server."""

import os
import pty
import select
import signal
import subprocess

import pytest

from support.flight import skep, url
from support.server import binary, free_port, wait_until

SLOW = "SELECT max(hash(id)) FROM range(1000000000000)"


@pytest.fixture(params=["embedded", "remote"])
def shell(request, tmp_path):
    """The arguments that start a shell."""
    if request.param == "embedded":
        return ["sql", f"--data-dir={tmp_path}/data"]
    return ["sql", "-u", url(request.getfixturevalue("standalone"))]


class Terminal:
    """A shell on a pseudo-terminal of its own, where Ctrl-C is a key."""

    def __init__(self, arguments, home):
        self.side, other = pty.openpty()
        env = {**os.environ, "HOME": str(home), "TERM": "xterm"}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", binary(), *arguments], env=env, stdin=other, stdout=other, stderr=other
        )
        os.close(other)
        self.unread = b""
        self.expect("skep> ")

    def expect(self, text):
        def appeared():
            if select.select([self.side], [], [], 0)[0]:
                self.unread += os.read(self.side, 65536)
            return text.encode() in self.unread

        wait_until(appeared, repr(text))
        self.unread = self.unread.partition(text.encode())[2]

    def type(self, keys, *expected):
        os.write(self.side, keys.encode())
        for text in expected:
            self.expect(text)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.side)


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


def test_ctrl_c_fails_a_script(shell):
    with subprocess.Popen(
        [binary(), *shell, "-e", f"SELECT 1; {SLOW}"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stderr.readline().startswith(b"1 row")
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 1


def test_the_prompt(shell, tmp_path):
    with Terminal(shell, tmp_path) as terminal:
        terminal.type("SELEC;\r", "PARSE_SYNTAX_ERROR", "skep> ")
        terminal.type("abandoned\r", "... ")
        terminal.type("\x03", "skep> ")
        terminal.type(f"SELECT 1; {SLOW};\r", "1 row")
        terminal.type("\x03", "Error: ", "skep> ")
        terminal.type("SELECT 40\r", "... ")
        terminal.type("+ 2;\r", " 42 |", "skep> ")
        terminal.type("exit\r")
        assert terminal.process.wait(timeout=60) == 0
    with Terminal(shell, tmp_path) as terminal:
        terminal.type("\x1b[A\r", " 42 |", "skep> ")
        terminal.type("\x04")
        assert terminal.process.wait(timeout=60) == 0


def test_mistakes_in_the_command_are_named(standalone, tmp_path):
    for arguments, text in [
        (["-u", f"grpc://127.0.0.1:{free_port()}"], "Connection refused"),
        (["-u", f"grpc://127.0.0.1:{standalone.hive_port}"], "Flight SQL port"),
        (["-u", f"jdbc:hive2://127.0.0.1:{standalone.hive_port}/"], "the URL must be"),
        (["-u", url(standalone, tls=True)], "cannot connect"),
        (["-u", url(standalone) + "/nowhere"], "database"),
        (["-u", url(standalone), f"--data-dir={tmp_path}"], "cannot be used with"),
        (["-f", tmp_path / "missing.sql"], "missing.sql"),
    ]:
        done = skep("sql", *arguments, stdin="SELECT 1")
        assert done.returncode and text in done.stderr, done.stderr
