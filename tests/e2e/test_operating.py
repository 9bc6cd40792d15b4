"""What an administrator meets: settings, ports, metrics, logs and shutdown."""

import contextlib
import json
import os
import signal
import socket
import subprocess

import pytest

from support.client import Sql, SqlError
from support.server import ROOT, Server, binary, free_port, http_get, wait_until


def failed_start(home, *flags):
    arguments = ["serve", "--hive-port=0", "--flight-port=0", "--http-port=0", *flags]
    last_wins = {argument.split("=")[0]: argument for argument in arguments}
    run = subprocess.run(
        [binary(), *last_wins.values()], cwd=home, capture_output=True, text=True, timeout=60
    )
    assert run.returncode != 0
    assert "panicked" not in run.stderr
    return run.stderr


def test_a_flag_overrides_a_variable_which_overrides_the_file(tmp_path):
    config = tmp_path / "skep.toml"
    config.write_text('executors = 1\nlog_format = "json"\nhiveconf = ["a=file", "b=file"]\n')
    for flags, env, expected in [
        ([], {}, "file"),
        ([], {"SKEP_HIVECONF": "a=variable"}, "variable"),
        (["--hiveconf=a=flag"], {"SKEP_HIVECONF": "a=variable"}, "flag"),
    ]:
        with Server(tmp_path, f"--config={config}", *flags, env=env) as server, Sql(server.hive_port) as sql:
            assert sql("SET a") == [("a", expected)]
            assert server.metrics()["skep_executors"] == 1
            assert all(json.loads(line)["level"] for line in server.log().splitlines())


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("hive-prot = 1", "no setting 'hive-prot'"),
        ('\ncatalog = postgres://me:hunter2@db"', "line 2"),
        ("executors = 1.5", "'executors' cannot be a float"),
        ('memory-limit = "lots"', "expected a size"),
        ('hiveconf = ["spark.sql.ansi.enabled=true"]', "spark.sql.ansi.enabled cannot be 'true'"),
    ],
)
def test_a_bad_configuration_file_is_refused_with_its_cause(tmp_path, text, complaint):
    (tmp_path / "skep.toml").write_text(text)
    message = failed_start(tmp_path, "--config=skep.toml")
    assert complaint in message
    assert "hunter2" not in message


@pytest.mark.parametrize("flag", ["--hive-port", "--flight-port", "--http-port", "--cluster-port"])
def test_a_port_in_use_is_named(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"127.0.0.1:{port}: the port is in use" in failed_start(tmp_path, f"{flag}={port}")


def test_junk_on_the_http_cluster_and_task_ports_disturbs_nothing(tmp_path):
    cluster_port = free_port()
    with Server(tmp_path, f"--cluster-port={cluster_port}", "--executors=1") as server:
        [task_address] = server.executor_addresses("address")
        for port in (server.http_port, cluster_port, int(task_address.rpartition(":")[2])):
            with socket.create_connection(("127.0.0.1", port), timeout=60) as junk:
                junk.sendall(b"\xff\x00 not a protocol at all, for sure\r\n\r\n")
                with contextlib.suppress(ConnectionResetError):
                    while junk.recv(4096):
                        pass
        with Sql(server.hive_port) as sql:
            sql("CREATE TABLE t AS SELECT 1 AS n")
            assert sql("SELECT n FROM t") == [(1,)]
        assert server.executor_addresses("address") == [task_address]


def test_health_and_metrics(tmp_path):
    with Server(tmp_path, "--executors=1") as server, Sql(server.hive_port) as sql:
        for address in [server.http_address, *server.executor_addresses("monitoring")]:
            assert http_get(address, "/healthz") == (200, "ok\n")
            wait_until(lambda: http_get(address, "/readyz") == (200, "ok\n"), "readiness")  # noqa: B023
        sql("SELECT * FROM (VALUES (1), (2), (3)) AS t(n)")
        with pytest.raises(SqlError):
            sql("SELECT * FROM nowhere")
        metrics = server.metrics()
        assert metrics['skep_sessions{protocol="hiveserver2"}'] == 1
        assert metrics['skep_statements_total{outcome="TABLE_OR_VIEW_NOT_FOUND"}'] == 1
        assert metrics["skep_result_rows_total"] == 3
        assert metrics["skep_statements_running"] == 0
        assert metrics["skep_statement_duration_seconds_count"] >= 2
        assert all(name.startswith(("skep_", "process_")) for name in metrics)


def test_sigterm_lets_a_running_statement_finish(tmp_path):
    with Server(tmp_path) as server:
        with Sql(server.hive_port) as sql:
            sql.cursor.execute(
                "SELECT repeat('x', 1000 + n % 2) FROM (SELECT explode(sequence(1, 60000)) AS n) t"
            )
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: http_get(server.http_address, "/readyz")[0] == 503, "the drain to begin")
            assert len(sql.cursor.fetchall()) == 60000
        assert server.process.wait(timeout=60) == 0


@pytest.fixture
def demo_env(tmp_path):
    ports = {f"SKEP_{name}_PORT": str(free_port()) for name in ("HIVE", "FLIGHT", "HTTP")}
    return {**os.environ, **ports, "SKEP": str(binary()), "HOME": str(tmp_path), "TERM": "dumb"}


def test_the_demos_server_is_out_of_reach_of_ctrl_c(demo_env):
    keyboard, terminal = os.openpty()
    with subprocess.Popen(
        [ROOT / "scripts/demo"], env=demo_env, stdin=terminal, stdout=subprocess.PIPE
    ) as demo:
        try:
            assert any(b"Ctrl-D" in line for line in demo.stdout)
            server = int(subprocess.check_output(["pgrep", "-P", str(demo.pid), "-f", " serve "]))
            assert os.getpgid(server) != os.getpgid(demo.pid)
        finally:
            os.write(keyboard, b"\x04")
            demo.communicate(timeout=60)
            os.close(keyboard)
            os.close(terminal)


def test_the_demo_of_the_readme_answers_its_query(demo_env):
    run = subprocess.run(
        [ROOT / "scripts/demo"], env=demo_env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert ["Orchard", "3", "64.0"] in [line.replace("|", " ").split() for line in run.stdout.splitlines()]
