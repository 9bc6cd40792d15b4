"""What a HiveServer2 port under Kerberos refuses, what it says, and what it writes in the audit log."""

import re
import shutil
import time

import kerberos
import pytest
from TCLIService import ttypes
from thrift.Thrift import TApplicationException

from support.audit import audited
from support.lab import REALM
from support.server import Server
from support.wire import OK, OPEN_SESSION, START, CallError, Link, RefusedError, Session, Ticket, encode, post

PROXY = "hive.server2.proxy.user"
WHO = "SELECT current_user()"


@pytest.fixture(scope="module")
def server(kdc, tmp_path_factory):
    flags = ["--sasl-qop=auth-int,auth-conf", "--proxy-user=hue=bob", "--http-principal=HTTP/localhost"]
    with Server(tmp_path_factory.mktemp("kerberos"), *kdc.flags(), *flags, env=kdc.env) as server:
        yield server


@pytest.fixture(autouse=True)
def as_alice(kinit):
    kinit("alice")


def log_in(server, qop="auth-conf", **options):
    return Session(Link(server.hive_port).gssapi(Ticket(), qop), **options)


def assert_refused_on_both_transports(server, binary_ticket, http_ticket, reason):
    with audited(server, reason), pytest.raises(RefusedError, match=reason):
        Link(server.hive_port).gssapi(binary_ticket)
    with audited(server, reason):
        status, _, body = post(server.hive_port, headers=http_ticket.header())
    assert status == 401
    assert re.search(reason, body.decode())


def test_no_ticket(server):
    with audited(server, "Kerberos", mechanism="kerberos"), pytest.raises(RefusedError):
        link = Link(server.hive_port)
        link.send_sasl(START, b"GSSAPI")
        link.send_sasl(OK, b"")
        link.receive_sasl()
    with audited(server, "no credentials"):
        status, headers, _ = post(server.hive_port)
    assert (status, headers["WWW-Authenticate"]) == (401, "Negotiate")


def test_plain_basic_and_nosasl(server):
    with audited(server, "does not take passwords", principal="alice"), pytest.raises(RefusedError):
        Link(server.hive_port).plain("alice")
    with audited(server, "does not take passwords"):
        assert post(server.hive_port, headers={"Authorization": "Basic YWxpY2U6eA=="})[0] == 401
    with audited(server, "no credentials"), pytest.raises(TApplicationException, match="a Kerberos ticket"):
        Session(Link(server.hive_port), user="alice")


def test_a_ticket_for_another_service(server, kdc):
    kdc.keytab("other/localhost")
    tickets = Ticket("other@localhost"), Ticket("other@localhost")
    assert_refused_on_both_transports(server, *tickets, "wrong principal")
    # The keytab holds this key too, but only for HTTP.
    with (
        audited(server, "wrong principal"),
        pytest.raises(RefusedError, match=f"principal=skep/localhost@{REALM}"),
    ):
        Link(server.hive_port).gssapi(Ticket("HTTP@localhost"))


def test_a_replayed_token(server):
    ticket = Ticket()
    Link(server.hive_port).gssapi(ticket)
    assert_refused_on_both_transports(server, ticket, ticket, "replay")


def test_a_principal_that_no_rule_maps(server, kinit):
    kinit("alice/admin")
    assert_refused_on_both_transports(server, Ticket(), Ticket(), "no auth_to_local rule maps")


def test_an_expired_ticket_and_clock_skew(kdc, kinit, tmp_path):
    # A server that forgives one second, and tokens that are older than that.
    strict = tmp_path / "krb5.conf"
    strict.write_text((kdc.directory / "krb5.conf").read_text().replace("rdns", "clockskew = 1\n  rdns"))
    with Server(tmp_path, *kdc.flags(), env={**kdc.env, "KRB5_CONFIG": str(strict)}) as server:
        late = Ticket(), Ticket()
        kinit("alice", lifetime="4s")
        expired = Ticket(), Ticket()
        time.sleep(6.5)
        assert_refused_on_both_transports(server, *expired, "ticket has expired")
        assert_refused_on_both_transports(server, *late, "clock skew")


def test_an_old_key_version_and_a_keytab_that_is_rotated_or_lost(kdc, kinit, tmp_path):
    principal, keytab, next_keytab = "rotating/localhost", tmp_path / "keytab", tmp_path / "next"
    shutil.copy(kdc.keytab(principal), keytab)

    def tickets():
        return Ticket("rotating@localhost"), Ticket("rotating@localhost")

    with Server(tmp_path, f"--keytab={keytab}", f"--principal={principal}", env=kdc.env) as server:
        for_old_key = tickets()
        kdc.rotate(principal, next_keytab)
        kinit("alice")
        assert_refused_on_both_transports(server, *tickets(), "key version")
        next_keytab.replace(keytab)
        assert Session(Link(server.hive_port).gssapi(tickets()[0])).query(WHO) == [("alice",)]
        assert_refused_on_both_transports(server, *for_old_key, "key version")
        keytab.unlink()
        assert_refused_on_both_transports(server, *tickets(), "keytab .* is unreadable")


@pytest.mark.parametrize(
    "keytab, message", [("missing.keytab", "keytab .* is unreadable"), ("bob.keytab", "no usable key")]
)
def test_a_useless_keytab_stops_the_start(kdc, tmp_path, keytab, message):
    with pytest.raises(RuntimeError, match=message):
        Server(
            tmp_path, f"--keytab={kdc.directory / keytab}", "--principal=skep/localhost", env=kdc.env
        ).start()


@pytest.mark.parametrize(
    "choice, reason",
    [
        ({"qop": "auth"}, "saslQop=auth-int or auth-conf"),
        ({"max_token": 10}, "largest SASL token"),
        ({"act_as": "bob"}, "another user's"),
    ],
)
def test_a_choice_that_was_not_offered(server, choice, reason):
    with audited(server, reason, principal=f"alice@{REALM}"), pytest.raises(RefusedError, match=reason):
        Link(server.hive_port).gssapi(Ticket(), **choice)


def flip(token):
    return token[:-20] + bytes([token[-20] ^ 1]) + token[-19:]


#: What a client sends in place of one well-protected call.
FORGERIES = {
    "altered": lambda wrap: [flip(wrap(OPEN_SESSION))],
    "unprotected": lambda wrap: [OPEN_SESSION],
    "repeated": lambda wrap: [wrap(OPEN_SESSION[:4])] * 2,
    "reordered": lambda wrap: [wrap(OPEN_SESSION), wrap(OPEN_SESSION)][::-1],
}


@pytest.mark.parametrize("qop", ["auth-int", "auth-conf"])
@pytest.mark.parametrize("forge", FORGERIES.values(), ids=FORGERIES)
def test_a_tampered_frame_ends_the_connection(server, qop, forge):
    ticket = Ticket()
    session = Session(Link(server.hive_port).gssapi(ticket, qop))
    with audited(server, "lacks the negotiated protection", principal=f"alice@{REALM}"):
        for frame in forge(lambda message: ticket.wrap(message, qop == "auth-conf")):
            session.link.send_frame(frame)
        assert b"lacks the negotiated protection" in session.link.read_to_end()
    with pytest.raises(CallError, match="Invalid SessionHandle"):
        log_in(server).call("GetCatalogs", session.handle)


def test_a_frame_that_is_only_signed_under_auth_conf(server):
    ticket = Ticket()
    link = Link(server.hive_port).gssapi(ticket)
    with audited(server, "not encrypted"):
        link.send_frame(ticket.wrap(OPEN_SESSION, False))
        assert b"not encrypted" in link.read_to_end()


@pytest.mark.parametrize("qop", ["auth-int", "auth-conf"])
def test_replies_are_cut_to_the_clients_largest_token(server, qop):
    session = Session(Link(server.hive_port).gssapi(Ticket(), qop, max_token=1000))
    assert session.query("SELECT repeat('x', 50000)") == [("x" * 50000,)]
    assert 900 < session.link.largest_frame <= 1000


def test_spnego_earns_a_cookie_that_cannot_be_altered(server):
    ticket = Ticket("HTTP@localhost", kerberos.GSS_MECH_OID_SPNEGO)
    status, headers, _ = post(server.hive_port, headers=ticket.header())
    assert status == 200
    assert headers["WWW-Authenticate"].startswith("Negotiate ")
    cookie, *attributes = headers["Set-Cookie"].split("; ")
    assert "HttpOnly" in attributes

    assert post(server.hive_port, headers={"Cookie": cookie})[0] == 200
    assert [server.audit()[-1][key] for key in ("user", "mechanism", "outcome")] == ["alice", "cookie", "ok"]
    for at in (len("hive.server2.auth=") + 10, len(cookie) - 10):
        altered = cookie[:at] + ("A" if cookie[at] != "A" else "B") + cookie[at + 1 :]
        with audited(server, "altered", mechanism="cookie"):
            assert post(server.hive_port, headers={"Cookie": altered})[0] == 401
    assert cookie.partition("=")[2] not in server.log() + str(server.audit())


def test_off_loopback_http_needs_tls_and_the_binary_transport_does_not(kdc, tmp_path):
    # skep takes this for an address on the network, although only this machine can reach it.
    with Server(tmp_path, "--host=::ffff:127.0.0.1", *kdc.flags(), env=kdc.env) as server:
        status, headers, _ = post(server.hive_port, headers=Ticket().header())
        assert (status, headers["Set-Cookie"]) == (403, None)
        assert [(line["outcome"], "in clear" in line["reason"]) for line in server.audit()] == [
            ("refused", True)
        ]
        assert log_in(server).query(WHO) == [("alice",)]


def test_another_users_handles(server, kinit):
    alice = log_in(server)
    operation = alice.execute("SELECT 'private'")
    kinit("bob")
    bob = log_in(server)
    for call in [
        ("ExecuteStatement", alice.handle, WHO),
        ("GetTables", alice.handle),
        ("CloseSession", alice.handle),
        ("GetOperationStatus", operation),
        ("GetResultSetMetadata", operation),
        ("FetchResults", operation, 0, 10),
        ("CancelOperation", operation),
        ("CloseOperation", operation),
    ]:
        with (
            audited(server, "belongs to alice", user="bob"),
            pytest.raises(CallError, match="INVALID_HANDLE"),
        ):
            bob.call(*call)
    fetch = encode("FetchResults", ttypes.TFetchResultsReq(operation, 0, 10))
    with audited(server, "belongs to alice", user="bob"):
        assert b"INVALID_HANDLE" in post(server.hive_port, fetch, Ticket().header())[2]
    assert alice.rows(operation) == [("private",)]


def test_the_name_in_the_call_is_not_believed(server):
    assert log_in(server, user="bob").query(WHO) == [("alice",)]


@pytest.mark.parametrize("key", [PROXY, f"set:hiveconf:{PROXY}"])
def test_only_a_listed_proxy_acts_for_others_and_only_for_those_listed(server, kinit, key):
    with audited(server, "alice", login="alice"), pytest.raises(CallError, match="INSUFFICIENT_PERMISSIONS"):
        log_in(server, configuration={key: "bob"})
    kinit("hue")
    assert log_in(server, configuration={key: "bob"}).query(WHO) == [("bob",)]
    assert [server.audit()[-1][field] for field in ("login", "user")] == ["hue", "bob"]
    with audited(server, "alice", login="hue"), pytest.raises(CallError, match="INSUFFICIENT_PERMISSIONS"):
        log_in(server, configuration={key: "alice"})
