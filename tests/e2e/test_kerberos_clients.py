"""Unmodified clients log in with a ticket, from a real KDC and through a real ZooKeeper."""

import time
from contextlib import ExitStack

import pytest
from impala import dbapi as impyla

from support.client import Sql
from support.jdbc import VERSIONS, Driver, JdbcError, beeline
from support.lab import REALM
from support.server import Server, free_port, wait_until
from support.wire import QOPS

#: Its host is not the machine's, and does not resolve.
PRINCIPAL = "spark2x/hadoop.skep.test"
HTTP = ";transportMode=http;httpPath=cliservice"


def discovery_url(zookeeper, qop):
    return (
        f"jdbc:hive2://{zookeeper.address}/;serviceDiscoveryMode=zooKeeper;zooKeeperNamespace=spark-{qop}"
        f";saslQop={qop};auth=KERBEROS;principal={PRINCIPAL}@{REALM}"
    )


@pytest.fixture(scope="module")
def servers(kdc, zookeeper, tmp_path_factory):
    """For each protection, a server that offers only that one."""
    with ExitStack() as stack:
        servers = {}
        for qop in QOPS:
            flags = [
                f"--sasl-qop={qop}",
                f"--zookeeper={zookeeper.address}",
                f"--zookeeper-namespace=spark-{qop}",
            ]
            server = Server(tmp_path_factory.mktemp(qop), *kdc.flags(PRINCIPAL), *flags, env=kdc.env)
            servers[qop] = stack.enter_context(server)
        wait_until(
            lambda: all("registered in ZooKeeper" in s.log() for s in servers.values()), "registration"
        )
        yield servers


@pytest.fixture(scope="module")
def drivers(kdc, tmp_path_factory):
    """Each version with alice's ticket."""
    jvms = {v: Driver(v, tmp_path_factory.mktemp("jdbc"), kdc.kinit("alice")) for v in VERSIONS}
    yield jvms
    for jvm in jvms.values():
        jvm.stop()


def test_beeline_with_the_url_of_a_spark_thrift_server(servers, kdc, zookeeper, tmp_path):
    two_are_down = f"127.0.0.1:{free_port()},{zookeeper.address},127.0.0.1:{free_port()}"
    url = discovery_url(zookeeper, "auth-conf").replace(zookeeper.address, two_are_down)
    done = beeline(url, "SELECT current_user() AS who", directory=tmp_path, ticket=kdc.kinit("bob"))
    assert (done.returncode, done.stdout.split()) == (0, ["who", "bob"]), done.stderr
    login, statement = [line for line in servers["auth-conf"].audit() if line["user"] == "bob"]
    assert (login["event"], login["outcome"], login["mechanism"]) == ("login", "ok", "kerberos")
    assert (statement["event"], statement["principal"]) == ("statement", f"bob@{REALM}")
    assert statement["address"].startswith("127.0.0.1:")


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("qop, transport", [*((qop, "") for qop in QOPS), ("auth-conf", HTTP)])
def test_each_driver_sends_a_statement_of_1_mb(servers, drivers, zookeeper, version, qop, transport):
    driver = drivers[version]
    with driver.connect(discovery_url(zookeeper, qop) + transport):
        text = "abcdefghij" * 105_000
        assert driver.query(f"SELECT current_user(), '{text}'") == [["alice", text]]


@pytest.mark.parametrize("qop", QOPS)
def test_a_result_of_100_mb(servers, drivers, zookeeper, qop):
    driver = drivers["2.3"]
    with driver.connect(discovery_url(zookeeper, qop)):
        # Few rows, because this driver polls the status before each one.
        sql = f"SELECT id, '{'x' * 105_000}' FROM range(1000)"
        assert driver.call("measure", sql) == [1000, 105_000_000]


def test_a_driver_that_asks_for_less_protection_is_refused_and_audited(servers, drivers):
    server = servers["auth-conf"]
    with pytest.raises(JdbcError, match="No common protection layer"):
        url = f"jdbc:hive2://localhost:{server.hive_port}/;saslQop=auth;principal={PRINCIPAL}@{REALM}"
        drivers["2.3"].call("connect", url)
    line = wait_until(
        lambda: [x for x in server.audit() if "protection" in x.get("reason", "")], "the audit"
    )[0]
    assert (line["outcome"], line["principal"]) == ("refused", f"alice@{REALM}")


def test_drivers_log_in_again_when_their_cookie_expires(kdc, drivers, tmp_path):
    with Server(tmp_path, *kdc.flags(), "--token-lifetime=2", env=kdc.env) as server, ExitStack() as stack:
        url = f"jdbc:hive2://localhost:{server.hive_port}/;principal=skep/_HOST@{REALM}{HTTP}"
        for driver in drivers.values():
            stack.enter_context(driver.connect(url))
        time.sleep(3)
        for driver in drivers.values():
            assert driver.query("SELECT current_user()") == [["alice"]]
        assert any("expired" in line.get("reason", "") for line in server.audit())


@pytest.mark.parametrize("options", [{}, {"use_http_transport": True, "http_path": "cliservice"}], ids=str)
def test_impyla(servers, kinit, options):
    kinit("alice")
    service, host = PRINCIPAL.split("/")
    login = {"auth_mechanism": "GSSAPI", "kerberos_service_name": service, "krb_host": host}
    with impyla.connect("127.0.0.1", servers["auth"].hive_port, **login, **options) as connection:
        cursor = connection.cursor()
        cursor.execute("SELECT current_user()")
        assert cursor.fetchall() == [("alice",)]
        cursor.close()


def test_pyhive_and_the_host_placeholder(kdc, kinit, tmp_path):
    flags = [
        f"--keytab={kdc.keytab('skep/127.0.0.1')}",
        "--principal=skep/_HOST",
        "--advertise-host=127.0.0.1",
    ]
    kinit("alice")
    with (
        Server(tmp_path, *flags, "--sasl-qop=auth", env=kdc.env) as server,
        Sql(server.hive_port, auth="KERBEROS", kerberos_service_name="skep") as sql,
    ):
        assert sql("SELECT current_user()") == [("alice",)]
