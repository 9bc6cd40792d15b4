"""`skep doctor` against real services that work, and against each one broken."""

import os
import re
import shutil
import socket
import subprocess

import pytest
from kazoo.client import KazooClient
from kazoo.security import make_acl

from support.flight import skep
from support.lab import REALM, ZooKeeper
from support.postgres import PASSWORD
from support.proxy import Proxy
from support.server import Server, binary, free_port


def lines(done):
    """Each trial's line, with its fix, by its subject."""
    found = re.findall(r"(?m)^(\w+) +(\w+) +(.*(?:\n +Fix: .*)?)", done.stdout)
    assert len(found) == 8, done.stdout + done.stderr
    assert done.returncode == ("FAILED" in [mark for mark, _, _ in found])
    return {subject: f"{mark}: {text}" for mark, subject, text in found}


def doctor(*flags, env=None):
    """The default timeout is too short for a busy test machine."""
    patience = [] if any("--timeout" in str(flag) for flag in flags) else ["--timeout=120"]
    return lines(skep("doctor", *flags, *patience, env=env))


def assert_fails(report, subject, *words):
    """That trial fails, and no other."""
    assert [name for name, line in report.items() if line.startswith("FAILED")] == [subject], report
    assert [word for word in words if word not in report[subject]] == [], report[subject]


@pytest.fixture(autouse=True)
def leaves_no_data_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(empty := tmp_path_factory.mktemp("cwd"))
    yield
    assert not any(empty.iterdir())


@pytest.fixture
def silent_port():
    """It takes connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def browser(zookeeper):
    client = KazooClient(zookeeper.address)
    client.start(60)
    yield client
    client.stop()
    client.close()


def test_without_settings_nothing_fails():
    report = doctor()
    assert [line.partition(":")[0] for line in report.values()] == [
        *["skipped"] * 3,
        "ok",
        "skipped",
        *["ok"] * 3,
    ]
    assert "will create it" in report["catalog"]


def test_a_whole_site_passes_and_is_left_as_it_was(kdc, hdfs, metastore, tmp_path):
    warehouse, zookeeper = hdfs.new_directory(), ZooKeeper(tmp_path / "zookeeper", kdc)
    config = tmp_path / "skep.toml"
    config.write_text(f"""
        keytab = "{kdc.keytab("skep/localhost")}"
        principal = "skep/_HOST@{REALM}"
        catalog = "{metastore.url}"
        metastore-principal = "hive/_HOST@{REALM}"
        zookeeper = "localhost:{zookeeper.port}"
        zookeeper-principal = "zookeeper/_HOST"
        admin = ["alice"]
    """)
    try:
        report = doctor(f"--config={config}", env=hdfs.env | {"SKEP_WAREHOUSE": warehouse})
    finally:
        zookeeper.stop()
    assert [line for line in report.values() if not line.startswith("ok")] == []
    assert "act for alice" in report["catalog"]
    assert f"{warehouse}, and act for alice" in report["warehouse"]
    assert hdfs.dfs("-ls", warehouse) == ""


def test_a_keytab_that_is_missing_anothers_or_open_to_all(kdc, tmp_path):
    principal = f"--principal=skep/localhost@{REALM}"
    assert_fails(doctor(f"--keytab={tmp_path}/missing", principal, env=kdc.env), "keytab", "unreadable")
    report = doctor(f"--keytab={kdc.keytab('bob')}", principal, env=kdc.env)
    assert_fails(report, "keytab", "no usable key", "klist -k")
    assert report["KDC"].startswith("skipped")
    os.chmod(copy := shutil.copy(kdc.keytab("skep/localhost"), tmp_path), 0o644)
    assert re.match(r"(?s)warning.*chmod 400", doctor(f"--keytab={copy}", principal, env=kdc.env)["keytab"])


def test_a_key_that_was_changed_and_a_principal_that_was_deleted(kdc, database, tmp_path):
    flags = kdc.flags(principal := f"{database}/localhost")
    kdc.rotate(principal, tmp_path / "new.keytab")
    assert_fails(doctor(*flags, env=kdc.env), "KDC", "export the keytab again")
    kdc.admin("delprinc", principal)
    assert_fails(doctor(*flags, env=kdc.env), "KDC", f"does not let {principal}", "getprinc")


def test_a_kdc_that_is_down_or_silent(kdc, silent_port, tmp_path):
    def at(port):
        conf = (kdc.directory / "krb5.conf").read_text().replace(f":{kdc.port}", f":{port}")
        (tmp_path / "krb5.conf").write_text(conf)
        return kdc.env | {"KRB5_CONFIG": str(tmp_path / "krb5.conf")}

    assert_fails(doctor(*kdc.flags(), env=at(free_port())), "KDC", "no KDC answers", "krb5.conf")
    silence = doctor(*kdc.flags(), "--timeout=1", env=at(silent_port))["KDC"]
    assert re.match(r"(?s)FAILED: no answer in 1 s.*krb5.conf", silence)


@pytest.mark.parametrize("offset", ["+10m", "-10m", "+2d"])
def test_a_wrong_clock(kdc, offset):
    command = [
        "faketime",
        "--exclude-monotonic",
        "-f",
        offset,
        binary(),
        "doctor",
        "--timeout=120",
        *kdc.flags(),
    ]
    done = subprocess.run(command, env=os.environ | kdc.env, capture_output=True, text=True)
    assert_fails(lines(done), "clock", "NTP")


def test_settings_that_a_server_would_refuse(kdc):
    assert_fails(doctor("--host=0.0.0.0"), "settings", "--insecure")
    assert_fails(doctor("--hiveconf=spark.sql.ansi.enabled=true"), "settings", "ansi")
    assert re.match(
        r"(?s)warning.*--tls-cert", doctor("--host=0.0.0.0", *kdc.flags(), env=kdc.env)["settings"]
    )


def test_an_audit_log_that_a_server_could_not_open(tmp_path):
    for log in [tmp_path / "missing/audit.log", tmp_path]:
        assert_fails(doctor(f"--audit-log={log}"), "folders", str(log), "--audit-log")
    assert doctor(f"--audit-log={tmp_path}/audit.log")["folders"].startswith("ok")
    assert not any(tmp_path.iterdir())


def test_zookeeper_is_tried_without_a_trace(zookeeper, browser, database, tmp_path):
    flags = [f"--zookeeper={zookeeper.address}", f"--zookeeper-namespace={database}/servers"]
    assert doctor(*flags)["ZooKeeper"].startswith("ok")
    assert [name for name in browser.get_children("/") if name == database or "serverUri" in name] == []
    browser.create(f"/{database}/servers/other", makepath=True)
    assert "where 1 are registered" in doctor(*flags)["ZooKeeper"]
    assert browser.get_children(f"/{database}/servers") == ["other"]


def test_a_zookeeper_that_is_down_silent_closed_or_without_sasl(
    zookeeper, browser, kdc, database, silent_port
):
    for port in (free_port(), silent_port):
        line = doctor(f"--zookeeper=127.0.0.1:{port}", "--timeout=1")["ZooKeeper"]
        assert re.match(r"(?s)FAILED.*Fix: check the hosts and ports", line)
    browser.create(f"/{database}", acl=[make_acl("world", "anyone", read=True)])
    address = f"--zookeeper=localhost:{zookeeper.port}"
    assert_fails(doctor(address, f"--zookeeper-namespace={database}"), "ZooKeeper", "getAcl")
    kdc.keytab("zookeeper/localhost")
    assert re.match(r"warning.*no SASL", doctor(address, *kdc.flags(), env=kdc.env)["ZooKeeper"])
    report = doctor(address, *kdc.flags(), "--zookeeper-principal=zookeeper/_HOST", env=kdc.env)
    assert_fails(report, "ZooKeeper", "SASL")


def test_a_metastore_that_is_down_silent_misnamed_or_refuses_impersonation(metastore, kdc, tmp_path):
    login, warehouse = kdc.flags(), f"--warehouse={tmp_path}"
    report = doctor(*login, *metastore.flags(free_port()), env=kdc.env)
    assert_fails(report, "catalog", "refused", "hive.metastore.uris")
    assert report["warehouse"].startswith("skipped")
    with Proxy(metastore.port) as proxy:
        proxy.freeze()
        line = doctor(*login, *metastore.flags(proxy.port), "--timeout=1", env=kdc.env)["catalog"]
    assert line.startswith("FAILED: no answer in 1 s")
    report = doctor(*login, f"--catalog={metastore.url}", "--metastore-principal=hvie/_HOST", env=kdc.env)
    assert_fails(report, "catalog", "hvie/localhost", "--metastore-principal")
    report = doctor(*kdc.flags("bob"), *metastore.flags(), warehouse, "--act-for=alice", env=kdc.env)
    assert_fails(report, "catalog", "hadoop.proxyuser")


def test_skeps_own_catalog(postgres, tmp_path):
    url = postgres.new_database()
    assert "will create it" in doctor(f"--catalog={url}")["catalog"]
    assert postgres.execute(url, "select tablename from pg_tables where schemaname = 'public'").strip() == ""
    with Server(tmp_path, f"--catalog={url}"):
        assert doctor(f"--catalog={url}")["catalog"] == "ok: it has 1 database"
    report = doctor(f"--catalog={url.replace(PASSWORD, 'mistyped')}")
    assert_fails(report, "catalog", "password authentication failed")
    assert "mistyped" not in str(report)
    postgres.execute(url, "update skep_migrations set version = 99 where version = 1")
    assert_fails(doctor(f"--catalog={url}"), "catalog", "Upgrade skep")


def test_an_hdfs_that_refuses_writes_or_impersonation_or_is_unknown(hdfs):
    closed = hdfs.new_directory(owner="bob", mode="755")
    assert_fails(
        doctor(*hdfs.flags(closed), env=hdfs.env), "warehouse", "denied", "let the server's user write"
    )
    report = doctor(*hdfs.flags(closed, "bob"), "--act-for=alice", env=hdfs.env)
    assert_fails(report, "warehouse", "hadoop.proxyuser")
    line = doctor(*hdfs.flags(f"hdfs://localhost:{free_port()}/w"), "--timeout=1", env=hdfs.env)["warehouse"]
    assert re.match(r"(?s)FAILED.*HADOOP_CONF_DIR", line)


def test_s3_with_a_right_and_a_wrong_key(s3):
    warehouse = s3.new_directory()
    assert doctor(*s3.flags(warehouse), env=s3.env)["warehouse"].startswith("ok")
    assert s3.list_files(warehouse) == []
    report = doctor(*s3.flags(), env=s3.env | {"AWS_SECRET_ACCESS_KEY": "mistyped"})
    assert_fails(report, "warehouse", "AWS_*")


def test_local_folders(tmp_path):
    (tmp_path / "file").touch()
    assert_fails(doctor(f"--warehouse={tmp_path}/file"), "warehouse", "where a directory is needed")
    assert_fails(doctor(f"--spill-dir={tmp_path}/file"), "folders", "where a directory is needed")
    assert re.match(r"warning.*/typo does not exist", doctor(f"--allow-path={tmp_path}/typo")["folders"])
