"""What stock beeline and other HiveServer2 clients show of a statement that takes a while."""

import os
import re
import subprocess
import uuid

import pytest

from support.gate import Gate
from support.jdbc import QUICK_START, SPARK_HOME, class_path
from support.maven import maven_artifact
from support.numbers import RIGHT_TOTALS, ROWS, TOTALS
from support.server import wait_until
from support.wire import Link, Session, rows_of

LOG = 1


@pytest.fixture
def gate(sql, files):
    """Holds up every reader of `numbers`. It is text, which planning does not open."""
    for part in range(4):
        (files / f"{part}.txt").write_text("".join(f"{n}\n" for n in range(part, ROWS, 4)))
    sql(f"CREATE EXTERNAL TABLE numbers (n BIGINT) LOCATION '{files}'")
    with Gate(files.iterdir()) as gate:
        yield gate


def beeline_jars(version):
    if version == "2.3":
        return class_path("2.3")
    shell = maven_artifact(f"hive-beeline-{version}", f"org.apache.hive:hive-beeline:{version}")
    jars = SPARK_HOME / "jars"
    needed = ("jline-2*", "super-csv-*", "commons-*", "jackson-core-2*")
    return [shell / "*", *class_path("4.1.0"), *(jar for pattern in needed for jar in jars.glob(pattern))]


@pytest.mark.parametrize(
    ("server", "version"), [("standalone", "2.3"), ("cluster", "4.0.1")], indirect=["server"]
)
def test_beeline_draws_the_stages_and_prints_the_log(server, version, gate, database, tmp_path):
    command = ["java", *QUICK_START, f"-Duser.home={tmp_path}", "--add-opens=java.base/java.net=ALL-UNNAMED"]
    command += ["-cp", os.pathsep.join(map(str, beeline_jars(version))), "org.apache.hive.beeline.BeeLine"]
    command += ["-u", f"jdbc:hive2://127.0.0.1:{server.hive_port}/{database}", "--outputformat=csv2"]
    command += ["-e", "SELECT n % 100 AS k, count(*) FROM numbers GROUP BY 1"]
    screen = tmp_path / "screen"
    with screen.open("w") as errors:
        shell = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, text=True
        )
    try:
        wait_until(lambda: "ELAPSED TIME" in screen.read_text() or shell.poll() is not None, "a progress bar")
        gate.release()
        rows, _ = shell.communicate()
    finally:
        shell.kill()
    shown = screen.read_text()
    assert (shell.returncode, rows.count(",400")) == (0, 100), shown
    assert re.search(r"Statement [0-9a-f-]{36} was submitted", shown), shown
    assert re.search(r"STAGE +PLACE +STATUS +TASKS +ROWS OUT +READ +CPU +SPILL +TRY", shown), shown
    place, tasks = ("server", 1) if version == "2.3" else ("executors", 2)
    assert re.search(rf"1 +{place} +RUNNING +{tasks} ", shown), shown
    assert len(re.findall(rf"1 +{place} +DONE +{tasks} +\S+ +100%", shown)) == 1, shown
    assert re.search(r"s, 100%: Finished.* 40.00 K rows read", shown), shown


@pytest.mark.parametrize("server", ["standalone"], indirect=True)
def test_a_client_that_draws_no_table_finds_progress_in_the_log(server, gate, database):
    session = Session(Link(server.hive_port).plain(), configuration={"use:database": database})
    operation, lines = session.execute(TOTALS, runAsync=True), []

    def log():
        lines.extend(line for (line,) in rows_of(session.fetch(operation, kind=LOG).results))
        return "\n".join(lines)

    wait_until(lambda: re.search(r"s, 0%: Running", log()), "a line of progress")
    assert lines[0] == f"Statement {uuid.UUID(bytes=operation.operationId.guid)} was submitted"
    gate.release()
    assert session.wait(operation).progressUpdateResponse is None
    assert log().count("Finished") == log().count("Finished") == 1
    assert [line for (line,) in rows_of(session.fetch(operation, orientation=4, kind=LOG).results)] == lines
    assert session.rows(operation) == RIGHT_TOTALS
    session.link.close()
