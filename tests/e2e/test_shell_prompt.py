"""`skep sql` at a terminal."""

import os
import pty
import re
import select
import subprocess
import termios

from support.certificates import Authority
from support.flight import skep, url
from support.server import Server, binary, wait_until

SLOW = "SELECT max(hash(id)) FROM range(1000000000000)"
UP, LEFT, END, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x05", "\x03", "\x04"
#: The editor switches bracketed paste on each time that it starts to read.
READY = re.escape("\x1b[?2004h")


class Terminal:
    """A shell on a pseudo-terminal of its own, where Ctrl-C is a key."""

    def __init__(self, arguments, home, greeting=READY):
        self.side, other = pty.openpty()
        termios.tcsetwinsize(other, (40, 200))
        env = {**os.environ, "HOME": str(home), "TERM": "xterm"}
        env.pop("NO_COLOR", None)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", binary(), *arguments], env=env, stdin=other, stdout=other, stderr=other
        )
        os.close(other)
        self.unread = b""
        self.expect(greeting)

    def expect(self, pattern):
        """Returns what came before the pattern."""

        def appeared():
            while select.select([self.side], [], [], 0)[0]:
                self.unread += os.read(self.side, 65536)
            return re.search(pattern.encode(), self.unread)

        found = wait_until(appeared, repr(pattern))
        before, self.unread = self.unread[: found.start()], self.unread[found.end() :]
        return before.decode()

    def type(self, keys, *patterns):
        os.write(self.side, keys.encode())
        return "".join(self.expect(pattern) for pattern in patterns)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.side)


def test_editing_and_history(shell, tmp_path):
    with Terminal(shell, tmp_path) as terminal:
        terminal.type("SELECT * FORM t;\r", "did you mean FROM", "PARSE_SYNTAX_ERROR", READY)
        terminal.type("abandoned\r", "abandoned")
        terminal.type(CTRL_C, READY)
        # The first line is changed after the second has been typed.
        terminal.type(f"SELECT 4\r+ 2;{UP}{END}0\r", r" 42 \|", READY)
        terminal.type("SET my.password=hunter2;\r", "OK", READY)
        for options in ["password 1234567", "url 'jdbc:mysql://h/db?pwd=hunter2'", "a 'x://u:hunter2@h'"]:
            terminal.type(f"CREATE TABLE t USING nothing OPTIONS ({options});\r", "Error", READY)
        terminal.type("exit\r")
        assert terminal.process.wait(timeout=60) == 0
    assert not re.search("hunter2|1234567", (tmp_path / ".skep_history").read_text())
    with Terminal(shell, tmp_path) as terminal:
        terminal.type(f"{UP}\r", r" 42 \|", READY)
        terminal.type(CTRL_D)
        assert terminal.process.wait(timeout=60) == 0


def test_highlighting(shell, tmp_path):
    with Terminal(shell, tmp_path) as terminal:
        painted = (
            "\x1b[1;34mselect\x1b[0m n, \x1b[32m'from 蜂'\x1b[0m, \x1b[36m12\x1b[0m \x1b[2m-- and\x1b[0m"
        )
        terminal.type("select n, 'from 蜂', 12 -- and", re.escape(painted))


def test_completion(shell, database, tmp_path):
    (tmp_path / "hives.txt").write_text("Beatrix\n")
    setup = (
        f"CREATE DATABASE {database}; CREATE TABLE {database}.royal_cells (queen_name STRING, queen_age INT)"
    )
    assert skep(*shell, "-e", setup).returncode == 0
    with Terminal(shell, tmp_path) as terminal:
        terminal.type(
            f"LOAD DATA LOCAL INPA\t '{tmp_path}/hiv\t' INTO TABLE {database}.royal_c\t;\r", "OK", READY
        )
        terminal.type(f"USE {database[:-1]}\t;\r", "OK", READY)
        terminal.type("sel\t * FROM royal_c\t WHERE queen_n\t = initca\t('beatrix');\r", r"\| Beatrix", READY)
        rest = " FROM royal_cells a;"
        terminal.type(f"SELECT a.q{rest}{LEFT * len(rest)}\t\t\t", r"queen_age +queen_name")
        terminal.type("n\t\r", r"\| Beatrix +\|\r\n", READY)
        terminal.type("CREATE TABLE brand_new AS SELECT 77 AS n;\r", "1 row written", READY)
        terminal.type("SELECT * FROM bra\t;\r", r"\| 77 \|", READY)
        terminal.type("!tab\t\r", "royal_cells", READY)


def test_progress_and_ctrl_c(shell, tmp_path):
    with Terminal(shell, tmp_path) as terminal:
        terminal.type(f"{SLOW};\r", r"\[[=> ]{30}\] +\d+% \d+s Running, .* rows read")
        terminal.type(CTRL_C, "OPERATION_CANCELED", READY)
        terminal.type("SELECT 40 + 2;\r", r" 42 \|", READY)


def test_passwords(tmp_path):
    users = tmp_path / "users"
    users.mkdir()
    (users / "ann").write_text("wonder\r\n")
    authority = Authority(tmp_path / "tls")
    with Server(tmp_path / "server", f"--password-dir={users}", *authority.flags()) as server:
        login = ["sql", "-u", url(server, tls=True), f"--tls-ca={authority.certificate}", "-n", "ann"]
        for flags, status in [(["-p", "wonder"], 0), (["-w", users / "ann"], 0), (["-p", "no"], 3), ([], 3)]:
            assert skep(*login, *flags, "-e", "SELECT 1").returncode == status
        jdbc = f"jdbc:hive2://127.0.0.1:{server.hive_port}/;user=ann;password=wonder"
        assert (
            "| ann " in skep("sql", "-u", f"{jdbc};ssl=true", login[3], "-e", "SELECT current_user()").stdout
        )
        for untrusting, advice in [(jdbc, "ssl=true"), (f"{jdbc};ssl=true", "certificate")]:
            done = skep("sql", "-u", untrusting, "-e", "SELECT 1")
            assert done.returncode == 3 and advice in done.stderr and "wonder" not in done.stderr
        with Terminal(login, tmp_path, greeting="Password for ann: ") as terminal:
            wait_until(lambda: not termios.tcgetattr(terminal.side)[3] & termios.ECHO, "no echo")
            assert "wonder" not in terminal.type("wonder\r", READY)
            terminal.type(f"!connect {url(server, tls=True)} ann wonder\r", READY)
            terminal.type("SELECT current_user();\r", r"\| ann ", READY)
    assert "wonder" not in (tmp_path / ".skep_history").read_text()
