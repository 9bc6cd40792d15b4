"""The calls behind the web page: what they refuse, and what they leave behind."""

import base64
import http.client
import json

import kerberos
import pytest

from support.audit import audited
from support.browser import call
from support.gate import Gate
from support.server import Server, http_get, wait_until
from support.wire import Ticket

SLOW = "SELECT max(hash(id)) FROM range(1000000000000)"
WEB_SESSIONS = 'skep_sessions{protocol="web"}'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("web")
    with Server(home, "--advertise-host=skep.example", f"--audit-log={home}/data/state/audit.log") as server:
        yield server


def named(user):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:".encode()).decode()}


def open_session(server, **headers):
    return call(server, "/api/open", {}, **headers).json()


def run(server, session, sql, **headers):
    """The script's events, but for its progress."""
    reply = call(server, "/api/run", {**session, "sql": sql}, **headers)
    assert reply.status == 200, reply.text
    return [event for event in map(json.loads, reply.text.splitlines()) if event["event"] != "progress"]


def start(server, session, sql):
    """The reply to a script whose first statement has started."""
    connection = http.client.HTTPConnection("127.0.0.1", server.http_port, timeout=60)
    headers = {"Content-Type": "application/json", "Connection": "close"}
    connection.request("POST", "/api/run", json.dumps({**session, "sql": sql}), headers)
    reply = connection.getresponse()
    assert json.loads(reply.readline())["event"] == "started"
    return reply


@pytest.mark.parametrize(
    "headers, status, reason",
    [
        ({"Origin": "https://other.example"}, 403, "other sites"),
        ({"Origin": "http://127.0.0.1:1"}, 403, "other sites"),
        ({"Origin": "null"}, 403, "other sites"),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403, "--advertise-host"),
        ({"Host": "localhost.other.example"}, 403, "--advertise-host"),
        ({"Content_Type": "text/plain"}, 415, "application/json"),
        ({"Content_Type": "text/plain; application/json"}, 415, "application/json"),
        ({"Content_Type": "application/x-www-form-urlencoded"}, 415, "application/json"),
    ],
)
def test_what_another_site_could_send_is_refused(server, database, headers, status, reason):
    script = {**open_session(server), "sql": f"CREATE DATABASE {database}"}
    for path in ("/api/login", "/api/open", "/api/run"):
        reply = call(server, path, script, **headers)
        assert (reply.status, reason in reply.text) == (status, True)
        assert reply.headers["Access-Control-Allow-Origin"] is None
    with server.session() as sql:
        assert (database,) not in sql("SHOW DATABASES")


@pytest.mark.parametrize("host", ["localhost:8080", "[::1]:10002", "127.0.0.1", "SKEP.example:443"])
def test_the_server_answers_to_its_own_names(server, host):
    assert call(server, "/api/login", {}, Host=host, Origin=f"http://{host}").json()["user"] == "anonymous"


def test_monitoring_takes_any_host_name(server):
    for path in ("/metrics", "/healthz", "/readyz", "/demand"):
        assert call(server, path, Host="coordinator.lake.svc").status == 200


def test_a_session_is_only_its_users(server):
    session = open_session(server, **named("alice"))
    for path in ("/api/run", "/api/read", "/api/stop", "/api/cancel", "/api/close"):
        body = {**session, "sql": "SELECT 1", "statement": "1", "view": {"name": "now"}}
        assert call(server, path, body, **named("bob")).status == 410
    assert run(server, session, "SELECT current_user()", **named("alice"))[1]["result"]["rows"] == [["alice"]]


def test_refreshes_are_neither_audited_nor_counted(server, database):
    session = open_session(server)

    def read(name, **parameters):
        reply = call(server, "/api/read", {**session, "view": {"name": name, **parameters}})
        assert reply.status == 200, reply.text
        return reply.json()["rows"]

    def traces():
        counts = {
            k: v for k, v in server.metrics().items() if k.startswith(("skep_statement", "skep_result"))
        }
        return server.audit(), counts, server.log()

    run(server, session, f"SELECT 1 AS {database} FROM skep_system.sessions")
    assert database in server.audit()[-1]["statement"]
    run(server, session, f"SELECT 2 AS {database}")
    before = traces()
    assert read("counts", text=f"2 as {database}", session="") == [["finished", "1"]]
    assert read("statement", id="' OR true --") == []
    (own,) = [row for row in read("sessions") if session["session"].startswith(row[0])]
    assert own[7] == "2"
    assert traces() == before
    assert call(server, "/api/read", {**session, "view": {"name": "SELECT 1"}}).status == 422


def test_malformed_calls(server):
    session = open_session(server)
    assert call(server, "/api/run", session).status == 422
    assert call(server, "/api/run", {"session": "x", "sql": "SELECT 1"}).status == 422
    assert call(server, "/api/run").status == 405
    assert call(server, "/api/cancel", {**session, "statement": "nothing"}).status == 400
    assert call(server, "/assets/../Cargo.toml").status == 404


@pytest.mark.parametrize(
    "sql, rows, truncated",
    [
        ("SELECT id FROM range(1000)", 1000, False),
        ("SELECT id FROM range(1000000000000)", 1000, True),
        ("SELECT repeat(string(id), 3000000) FROM range(5)", 2, True),
    ],
)
def test_results_are_bounded(server, sql, rows, truncated):
    result = run(server, open_session(server), sql)[1]["result"]
    assert (len(result["rows"]), result["truncated"]) == (rows, truncated)
    wait_until(lambda: server.metrics()["skep_statements_running"] == 0, "the statement to stop")


def test_hanging_up_ends_the_script(server, database):
    start(server, open_session(server), f"{SLOW}; CREATE DATABASE {database}").close()
    with server.session() as sql:
        state = f"SELECT state FROM system.statements WHERE statement = '{SLOW}'"
        wait_until(lambda: sql(state) == [("cancelled",)], "the statement to stop")
        assert (database,) not in sql("SHOW DATABASES")


def test_sessions_that_are_left_behind_are_closed(tmp_path):
    with Server(tmp_path / "many") as server:
        sessions = [open_session(server) for _ in range(70)]
        assert server.metrics()[WEB_SESSIONS] == 64
        assert [call(server, "/api/stop", sessions[at]).status for at in (0, -1)] == [410, 200]
    with Server(tmp_path / "idle", "--idle-session-timeout=1") as server:
        open_session(server)
        wait_until(lambda: server.metrics()[WEB_SESSIONS] == 0, "the session to expire")


def test_a_drain_lets_a_statement_finish_and_starts_no_other(tmp_path):
    with Server(tmp_path) as server:
        session = open_session(server)
        run(server, session, "CREATE TABLE t STORED AS TEXTFILE AS SELECT 7 AS n")
        with Gate(file for file in (server.warehouse / "t").iterdir() if file.is_file()) as gate:
            reply = start(server, session, "SELECT n FROM t")
            gate.wait()
            server.process.terminate()
            wait_until(lambda: call(server, "/api/open", {}).status == 503, "the drain")
            assert call(server, "/api/run", {**session, "sql": "SELECT 1"}).status == 503
        assert json.loads(reply.read().splitlines()[-1])["result"]["rows"] == [["7"]]
        assert server.process.wait(timeout=60) == 0


def test_a_ticket_earns_a_token_that_cannot_be_altered_or_renewed(kdc, kinit, tmp_path):
    kinit("alice")
    with Server(tmp_path, *kdc.flags(), "--http-principal=HTTP/localhost", env=kdc.env) as server:
        assert call(server, "/api/login", {}).headers["WWW-Authenticate"] == "Negotiate"
        for path in ("/api/open", "/api/run", "/api/read", "/api/stop", "/api/cancel", "/api/close"):
            with audited(server, "no credentials", protocol="web"):
                assert call(server, path, {}).status == 401

        reply = call(
            server, "/api/login", {}, **Ticket("HTTP@localhost", kerberos.GSS_MECH_OID_SPNEGO).header()
        )
        assert reply.headers["WWW-Authenticate"].startswith("Negotiate ")
        assert [server.audit()[-1][key] for key in ("user", "mechanism")] == ["alice", "kerberos"]
        token = reply.json()["token"]
        again = call(server, "/api/login", {}, Authorization=f"Bearer {token}")
        assert again.json() == {"user": "alice", "token": None}
        with audited(server, "altered", mechanism="token"):
            assert call(server, "/api/open", {}, Authorization=f"Bearer A{token}").status == 401
        assert token not in server.log() + str(server.audit())


def test_off_loopback_the_page_needs_tls_and_monitoring_does_not(kdc, tmp_path):
    # skep takes this for an address on the network, although only this machine can reach it.
    with Server(tmp_path, "--host=::ffff:127.0.0.1", *kdc.flags(), env=kdc.env) as server:
        for reply in (call(server, "/"), call(server, "/api/login", {})):
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (403, None)
            assert "--tls-cert" in reply.text
        assert http_get(server.http_address, "/readyz") == (200, "ok\n")
