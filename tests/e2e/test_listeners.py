"""TLS on the client ports, and which ports open on which address."""

import http.client
import socket
import ssl

import adbc_driver_manager as adbc
import pytest
from impala.dbapi import connect as impyla

from support.certificates import Authority
from support.flight import connect, rows, skep, url
from support.server import Server

# skep takes this for an address on the network, although only this machine can reach it.
OFF_LOOPBACK = "--host=::ffff:127.0.0.1"


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "authority")


def ports(server):
    return [server.hive_port, server.flight_port, server.http_port]


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def trusting(authority):
    return ssl.create_default_context(cafile=authority.certificate)


def serial_number(port, authority):
    with (
        socket.create_connection(("127.0.0.1", port)) as plain,
        trusting(authority).wrap_socket(plain, server_hostname="localhost") as tls,
    ):
        return tls.getpeercert()["serialNumber"]


def test_a_certificate_puts_every_port_under_tls(authority, tmp_path):
    with Server(tmp_path, *authority.flags()) as server:
        silent = [socket.create_connection(("127.0.0.1", port)) for port in ports(server)]
        with connect(server, ca=authority.certificate) as connection:
            assert rows(connection, "SELECT 1") == [(1,)]
        with impyla(
            "localhost",
            server.hive_port,
            auth_mechanism="PLAIN",
            use_ssl=True,
            ca_cert=str(authority.certificate),
        ) as connection:
            assert connection.cursor().ping()
        monitoring = http.client.HTTPSConnection("localhost", server.http_port, context=trusting(authority))
        monitoring.request("GET", "/readyz")
        assert monitoring.getresponse().status == 200

        assert (
            skep(
                "sql", "-u", url(server, tls=True), f"--tls-ca={authority.certificate}", "-e", "SELECT 1"
            ).returncode
            == 0
        )
        assert "certificate" in skep("sql", "-u", url(server, tls=True), "-e", "SELECT 1").stderr
        with pytest.raises(adbc.Error), connect(server) as connection:
            rows(connection, "SELECT 1")
        for port in ports(server):
            with socket.create_connection(("127.0.0.1", port)) as plain:
                plain.sendall(b"GET /readyz HTTP/1.1\r\n\r\n")
                assert plain.recv(1) == b"\x15", "a TLS alert"
        for client in silent:
            with client:
                assert client.recv(1) == b"", "the handshake's deadline"


def test_a_renewed_certificate_is_used_and_a_broken_one_is_not(authority, tmp_path):
    with (
        Server(tmp_path, *authority.flags()) as server,
        connect(server, ca=authority.certificate) as connection,
    ):
        (old,) = {serial_number(port, authority) for port in ports(server)}
        certificate, _ = authority.issue()
        (new,) = {serial_number(port, authority) for port in ports(server)}
        assert new != old
        certificate.write_text("half written")
        assert {serial_number(port, authority) for port in ports(server)} == {new}
        assert "keeping the previous TLS files" in server.log()
        assert rows(connection, "SELECT 1") == [(1,)]


def test_off_loopback_takes_authentication_or_the_word_insecure(tmp_path):
    with pytest.raises(RuntimeError, match="--insecure"):
        Server(tmp_path, OFF_LOOPBACK).start()
    with Server(tmp_path, OFF_LOOPBACK, "--insecure") as server:
        assert all(map(is_open, ports(server)))
        shell = [
            "sql",
            "-u",
            f"grpc://[::ffff:127.0.0.1]:{server.flight_port}",
            "-e",
            "SELECT 1",
            "--user=ann",
        ]
        assert skep(*shell).returncode == 0
        assert "in clear" in skep(*shell, env={"SKEP_PASSWORD": "hunter2"}).stderr


def test_off_loopback_tokens_travel_only_under_tls(authority, kdc, tmp_path):
    with Server(tmp_path, OFF_LOOPBACK, "--insecure", *kdc.flags(), env=kdc.env) as server:
        assert [is_open(port) for port in ports(server)] == [True, False, True]
        assert "Flight SQL port stays closed" in server.log()
    with Server(tmp_path, OFF_LOOPBACK, *kdc.flags(), *authority.flags(), env=kdc.env) as server:
        done = skep(
            "sql",
            "-u",
            url(server, tls=True),
            f"--tls-ca={authority.certificate}",
            "-e",
            "SELECT current_user()",
            env=kdc.kinit("bob"),
        )
        assert "| bob " in done.stdout, done.stderr


def test_security_files_are_beyond_sql(authority, tmp_path):
    with (
        Server(tmp_path, *authority.flags(), f"--allow-path={tmp_path}") as server,
        connect(server, ca=authority.certificate) as connection,
    ):
        rows(connection, "CREATE TABLE t (line STRING)")
        with pytest.raises(adbc.Error, match="server's own files"):
            rows(connection, f"LOAD DATA LOCAL INPATH '{authority.directory}/server.key' INTO TABLE t")


def test_mistakes_in_the_settings_stop_the_start(authority, kdc, tmp_path):
    (certificate, _), (_, other_key) = authority.issue("one"), authority.issue("other")
    for flags, text in [
        ([f"--tls-cert={certificate}"], "--tls-cert needs --tls-key"),
        ([f"--tls-cert={certificate}", f"--tls-key={other_key}"], "cannot use the TLS key"),
        ([f"--tls-cert={other_key}", f"--tls-key={other_key}"], "holds no certificate"),
        (["--principal=skep/localhost"], "--principal needs --keytab"),
        ([*kdc.flags(), "--auth-to-local=RULE:[1:$1"], "auth_to_local rule"),
        ([*kdc.flags(), "--token-key=/dev/null"], "32 random bytes"),
        (["--ldap-group-base=ou=groups"], "need --ldap-url"),
        (["--ldap-url=ldapi:///", "--ldap-user-base=ou=people"], "must start with ldaps://"),
    ]:
        with pytest.raises(RuntimeError, match=text):
            Server(tmp_path, *flags, env=kdc.env).start()
