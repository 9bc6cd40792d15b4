"""Logging in to Flight SQL with Kerberos, and the bearer tokens that a ticket buys."""

import base64
import os
import shutil
import subprocess
import time

import adbc_driver_manager as adbc
import kerberos
import pyarrow as pa
import pytest
from pyarrow import flight

from support.audit import audited
from support.flight import AUTHORIZATION, Calls, connect, message, rows, skep, url
from support.lab import REALM
from support.server import Server, binary, wait_until
from support.wire import Ticket, post

WHO = "SELECT current_user()"
RULES = [rf"RULE:[2:$1/$2@$0](etl/.*@{REALM})s/.*/loader/", "DEFAULT"]


@pytest.fixture(scope="module")
def server(kdc, tmp_path_factory):
    flags = [
        "--log-level=trace",
        "--group=staff=carol,bob",
        "--admin=alice",
        "--proxy-user=alice=bob",
        *(f"--auth-to-local={rule}" for rule in RULES),
    ]
    with Server(tmp_path_factory.mktemp("flight-login"), *kdc.flags(), *flags, env=kdc.env) as server:
        yield server


@pytest.fixture(autouse=True)
def as_alice(kinit):
    kinit("alice")


def negotiate(*ticket):
    return {AUTHORIZATION: Ticket(*ticket).header()["Authorization"]}


def bearer(token):
    return {AUTHORIZATION: f"Bearer {token}"}


def token(server):
    done = skep("token", "-u", url(server), "--principal=skep/localhost")
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def who(server, options):
    with connect(server, options) as connection:
        return rows(connection, WHO)[0][0]


def assert_refused(server, authorization, reason, **fields):
    calls = Calls(server, **({"authorization": authorization[AUTHORIZATION]} if authorization else {}))
    with (
        audited(server, reason, protocol="flight_sql", **fields),
        pytest.raises(flight.FlightUnauthenticatedError, match=reason),
    ):
        calls.value(WHO)


@pytest.mark.parametrize("form", ["header", "spnego", "password"])
def test_adbc_logs_in_once_with_a_ticket(server, form):
    options = {
        "header": negotiate(),
        "spnego": negotiate("skep@localhost", kerberos.GSS_MECH_OID_SPNEGO),
        "password": {"username": "not-believed", "password": base64.b64encode(Ticket().token).decode()},
    }[form]
    seen = len(server.audit())
    with connect(server, options) as connection:
        rows(connection, "SET k=v")
        assert rows(connection, "SELECT current_user(), '${k}'") == [("alice", "v")]
    (login,) = [line for line in server.audit()[seen:] if line["event"] == "login"]
    assert (login["outcome"], login["principal"], login["mechanism"]) == ("ok", f"alice@{REALM}", "kerberos")


def test_no_call_is_answered_without_credentials(server):
    assert_refused(server, None, "no credentials")
    assert_refused(server, {AUTHORIZATION: "Basic YWxpY2U6eA"}, "does not take passwords", principal="alice")
    assert_refused(server, {AUTHORIZATION: "Negotiate YWJj"}, "Kerberos token was refused")
    with pytest.raises(adbc.Error, match="no credentials"):
        who(server, {})
    calls = Calls(server)
    for call in [
        calls.client.list_actions,
        lambda: calls.info("CommandGetSqlInfo"),
        lambda: calls.action("GetSessionOptions"),
        lambda: calls.put("CommandStatementUpdate", "CREATE DATABASE open"),
        lambda: calls.client.do_get(flight.Ticket(b"")).read_all(),
    ]:
        with pytest.raises(flight.FlightUnauthenticatedError):
            call()


def test_a_strangers_message_is_not_read(server):
    """Reading it would show that it is too large."""
    with pytest.raises(flight.FlightUnauthenticatedError, match="no credentials"):
        Calls(server).action("GetSessionOptions", bytes(33 << 20))


@pytest.mark.parametrize(
    "mechanism", [kerberos.GSS_MECH_OID_KRB5, kerberos.GSS_MECH_OID_SPNEGO], ids=["bare", "spnego"]
)
def test_a_replayed_token_and_a_ticket_for_another_service(server, mechanism):
    once = negotiate("skep@localhost", mechanism)
    assert who(server, once) == "alice"
    assert_refused(server, once, "each login needs a fresh token")
    # The server's keytab holds this principal's key too.
    assert_refused(server, negotiate("HTTP@localhost", mechanism), "wrong principal")


def test_principals_are_mapped_by_the_rules_alone(server, kinit):
    kinit("etl/node1")
    assert who(server, negotiate()) == "loader"
    kinit("alice/admin")
    assert_refused(server, negotiate(), "no auth_to_local rule", principal=f"alice/admin@{REALM}")


def test_connections_that_share_a_token_do_not_share_a_session(server):
    options = bearer(token(server))
    with connect(server, options) as first, connect(server, options) as second:
        rows(first, "SET k=v")
        assert rows(first, "SET k") == [("k", "v")]
        assert rows(second, "SET k") == [("k", "<undefined>")]
    assert who(server, options) == "alice"


def test_an_altered_token_and_a_cookie_in_its_place(server):
    claims, signature = token(server).split(".")
    forged = base64.urlsafe_b64encode(base64.urlsafe_b64decode(claims + "==").replace(b"alice", b"admin"))
    cookie = (
        post(server.hive_port, headers=Ticket().header())[1]["Set-Cookie"].split(";")[0].partition("=")[2]
    )
    for bad in [f"{forged.decode().rstrip('=')}.{signature}", f"{claims}.", claims, cookie]:
        assert_refused(server, bearer(bad), "was altered", mechanism="token")


def test_a_token_expires_and_use_does_not_renew_it(kdc, tmp_path):
    with Server(tmp_path, *kdc.flags(), "--token-lifetime=3", env=kdc.env) as server:
        options = bearer(token(server))
        with connect(server, options) as connection, pytest.raises(adbc.Error, match="has expired"):
            wait_until(lambda: not rows(connection, WHO), "the token to expire")
        assert_refused(server, options, "has expired", principal=f"alice@{REALM}")


def test_a_token_ends_with_its_ticket(kdc, kinit, tmp_path):
    # By default a ticket is taken for five minutes past its end, in case clocks differ.
    strict = tmp_path / "krb5.conf"
    strict.write_text((kdc.directory / "krb5.conf").read_text().replace("rdns", "clockskew = 3\n  rdns"))
    with Server(tmp_path, *kdc.flags(), env={**kdc.env, "KRB5_CONFIG": str(strict)}) as server:
        kinit("alice", lifetime="3s")
        options = bearer(token(server))
        time.sleep(6.5)
        assert_refused(server, options, "bearer token has expired")


def test_coordinators_with_one_key_take_each_others_tokens(server, kdc, tmp_path):
    key = tmp_path / "key"
    key.write_bytes(os.urandom(32))
    one, two = (Server(tmp_path / name, *kdc.flags(), f"--token-key={key}", env=kdc.env) for name in "ab")
    with one, two:
        assert who(two, bearer(token(one))) == "alice"
        assert_refused(server, bearer(token(one)), "not issued by this server")


def test_handles_belong_to_their_user(server, kinit):
    _, alices = Calls(server).client.authenticate_basic_token("", base64.b64encode(Ticket().token))
    alice, session = Calls(server, authorization=alices.decode()), alices.decode().partition("~")[2]
    info = alice.info("CommandStatementQuery", "SELECT 'private'")
    kinit("bob")
    bobs = f"Bearer {token(server)}"
    for call in [
        lambda: Calls(server, authorization=bobs).reader(info).read_all(),
        lambda: Calls(server, authorization=bobs).action("CancelFlightInfo", message(info.serialize())),
        lambda: Calls(server, authorization=f"{bobs}~{session}").value(WHO),
        lambda: Calls(server, authorization=bobs, cookie=f"arrow_flight_session_id={session}").action(
            "CloseSession"
        ),
    ]:
        with audited(server, "belongs to alice", user="bob"), pytest.raises(pa.ArrowKeyError):
            call()
    assert alice.reader(info).read_all()[0].to_pylist() == ["private"]


def test_a_proxy_acts_only_for_those_listed(server):
    key = "hive.server2.proxy.user"
    assert who(server, {**negotiate(), f"adbc.flight.sql.rpc.call_header.{key}": "bob"}) == "bob"

    def shell(user):
        return skep("sql", "-u", f"{url(server)}?{key}={user}", "--principal=skep/localhost", "-e", WHO)

    assert "| bob " in shell("bob").stdout
    with audited(server, "may not act for carol", protocol="flight_sql", login="alice"):
        assert "may not act for carol" in shell("carol").stderr


def test_configured_groups_carry_grants_and_listings_hide_the_rest(server, kinit, database):
    with connect(server, negotiate()) as admin:
        rows(admin, f"CREATE DATABASE {database}")
        for name in ["shared", "private"]:
            rows(admin, f"CREATE TABLE {database}.{name} (n INT)")
        rows(admin, f"GRANT SELECT ON TABLE {database}.shared TO GROUP staff")
    kinit("bob")
    bob = Calls(server, authorization=f"Bearer {token(server)}")
    assert bob.value(f"SELECT count(*) FROM {database}.shared") == 0
    assert bob.table("CommandGetTables", None, database)["table_name"].to_pylist() == ["shared"]
    with audited(server, "private", user="bob"), pytest.raises(flight.FlightUnauthorizedError):
        bob.value(f"SELECT * FROM {database}.private")


def test_a_rotated_keytab_is_used_at_once(kdc, kinit, tmp_path):
    principal, keytab = "renewed/localhost", tmp_path / "keytab"
    shutil.copy(kdc.keytab(principal), keytab)
    with (
        Server(tmp_path, f"--keytab={keytab}", "--principal=renewed/_HOST", env=kdc.env) as server,
        connect(server, negotiate("renewed@localhost")) as connection,
    ):
        kdc.rotate(principal, tmp_path / "next")
        kinit("alice")
        assert_refused(server, negotiate("renewed@localhost"), "key version")
        (tmp_path / "next").replace(keytab)
        assert who(server, negotiate("renewed@localhost")) == "alice"
        assert rows(connection, WHO) == [("alice",)]


def test_no_secret_reaches_a_log(server):
    ticket, issued = negotiate(), token(server)
    assert who(server, ticket) == who(server, bearer(issued)) == "alice"
    with pytest.raises(adbc.Error):
        who(server, {"username": "alice", "password": "hunter2"})
    written = server.log() + str(server.audit())
    for secret in [
        ticket[AUTHORIZATION][-40:],
        issued[-40:],
        "hunter2",
        base64.b64encode(b"alice:hunter2")[:16].decode(),
    ]:
        assert secret not in written


def test_the_shell_logs_in_from_the_ticket_cache(server, kdc):
    assert "| alice " in skep("sql", "-u", url(server), "-e", WHO).stdout
    for arguments, env, text in [
        ([], kdc.env, "run kinit"),
        (["--principal=nobody/localhost"], {}, "wrong principal"),
        (["--principal=HTTP/localhost"], {}, f"principal=skep/localhost@{REALM}"),
    ]:
        done = skep("sql", "-u", url(server), *arguments, "-e", WHO, env=env)
        assert done.returncode == 3 and text in done.stderr, done.stderr


def test_the_shell_keeps_its_session_when_its_token_expires(kdc, tmp_path):
    script = "SET k=kept; SELECT id FROM range(100000); SELECT upper('${k}')"
    with Server(tmp_path, *kdc.flags(), "--token-lifetime=2", env=kdc.env) as server:
        with subprocess.Popen(
            [binary(), "sql", "-u", url(server), "-e", script], stdout=subprocess.PIPE, text=True
        ) as shell:
            # It stalls on the full pipe while the token runs out.
            shell.stdout.readline()
            time.sleep(2.5)
            assert "KEPT" in shell.stdout.read()
        assert any("has expired" in line.get("reason", "") for line in server.audit())


def test_the_shell_takes_beelines_url(kdc, zookeeper, tmp_path):
    principal = "spark2x/hadoop.skep.test"
    flags = [*kdc.flags(principal), f"--zookeeper={zookeeper.address}", "--zookeeper-namespace=shell"]
    flags.append("--proxy-user=alice=bob")
    parameters = "serviceDiscoveryMode=zooKeeper;zooKeeperNamespace=shell"
    parameters += f";saslQop=auth-conf;auth=KERBEROS;principal={principal}@{REALM}"
    with Server(tmp_path / "live", *flags, env=kdc.env) as live:
        with Server(tmp_path / "dead", *flags, env=kdc.env) as dead:
            wait_until(lambda: all("registered" in server.log() for server in (live, dead)), "both nodes")
        for place in ["", "/", "/default"] * 2:
            address = f"jdbc:hive2://{zookeeper.address}{place};{parameters}#n=7"
            done = skep("sql", "-u", address, "-e", "SELECT concat(current_user(), ${n})")
            assert "alice7" in done.stdout, done.stderr
        address = f"jdbc:hive2://{zookeeper.address}/;{parameters};hive.server2.proxy.user=bob"
        assert "| bob " in skep("sql", "-u", address, "-e", WHO).stdout
        direct = f"jdbc:hive2://localhost:{live.hive_port}/;principal={principal}@{REALM}"
        assert "| alice " in skep("sql", "-u", direct, "-e", WHO).stdout
        # Without the URL, only the server says whose ticket it wants, and that is not a name of its host.
        assert f"--principal {principal}@{REALM}" in skep("token", "-u", url(live)).stderr


def test_the_shell_is_told_that_flight_sql_is_closed(kdc, zookeeper, tmp_path):
    flags = [*kdc.flags(), f"--zookeeper={zookeeper.address}", "--zookeeper-namespace=no-flight"]
    # skep takes this for an address on the network, although only this machine can reach it.
    with Server(tmp_path, "--host=::ffff:127.0.0.1", *flags, env=kdc.env) as server:
        done = skep("sql", "-u", f"jdbc:hive2://127.0.0.1:{server.hive_port}", "-e", WHO)
        assert done.returncode == 3 and "keeps its Flight SQL port closed" in done.stderr
        wait_until(lambda: "registered" in server.log(), "the node")
        found = (
            f"jdbc:hive2://{zookeeper.address};serviceDiscoveryMode=zooKeeper;zooKeeperNamespace=no-flight"
        )
        assert "give it --tls-cert" in skep("sql", "-u", found, "-e", WHO).stderr
