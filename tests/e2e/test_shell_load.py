"""LOAD DATA LOCAL in `skep sql`, which uploads from the client's machine."""

import gzip
import signal
import subprocess

import pytest

from support.flight import skep, url
from support.remote import RemoteServer
from support.server import binary, wait_until


def run(shell, script, *flags):
    return skep(*shell, *flags, "--outputformat=csv2", "--showHeader=false", "-e", script)


def test_files_directories_and_patterns(shell, database, tmp_path, monkeypatch):
    many = "".join(f"{n}\n" for n in range(400_000)).encode()
    files = {"big.txt": many, "tree/a": b"1\n", "tree/sub/a": b"2\n", "tree/b.gz": gzip.compress(b"3\n")}
    for name, contents in {
        **files,
        "tree/_SUCCESS": b"9\n",
        "tree/empty": b"",
        "_skipped.txt": b"9\n",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(contents)
    monkeypatch.chdir(tmp_path)
    done = run(
        shell,
        f"""CREATE DATABASE {database}; USE {database}; CREATE TABLE t (n BIGINT) PARTITIONED BY (p STRING);
        LOAD DATA LOCAL INPATH '*.txt' INTO TABLE t PARTITION (p = 'a');
        load data local inpath 'file://{tmp_path}/big.txt' into table t partition (p = 'a');
        LOAD DATA LOCAL INPATH 'big.txt' INTO TABLE t PARTITION (p = 'b');
        LOAD DATA LOCAL INPATH '${{from}}' OVERWRITE INTO TABLE ${{to}} PARTITION (p = 'b');
        SELECT p, count(*), sum(n) FROM t GROUP BY p ORDER BY p""",
        "--hivevar=from=tree",
        "--hivevar=to=t",
    )
    assert done.stdout.splitlines() == [f"a,800000,{2 * sum(range(400_000))}", "b,3,6"], done.stderr
    assert (tmp_path / "big.txt").read_bytes() == many


def test_what_cannot_be_loaded_changes_nothing(shell, database, tmp_path):
    for name in ["text", "_hidden", "parts/p=1/a", "empty/_SUCCESS"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("1\n")
    run(shell, f"CREATE TABLE {database} STORED AS ORC AS SELECT 7 AS n")
    for path, table, text in [
        ("missing", database, "No files match"),
        ("text", database, "ORC"),
        ("_hidden", database, "Rename it"),
        ("parts", database, "partition directory"),
        ("text", "nowhere", "TABLE_OR_VIEW_NOT_FOUND"),
    ]:
        done = run(shell, f"LOAD DATA LOCAL INPATH '{tmp_path / path}' OVERWRITE INTO TABLE {table}")
        assert done.returncode == 1 and text in done.stderr, done.stderr
    done = run(
        shell, f"LOAD DATA LOCAL INPATH '{tmp_path}/empty' INTO TABLE {database}; SELECT * FROM {database}"
    )
    assert done.stdout == "7\n" and "holds no data files" in done.stderr


def test_a_load_is_recognised_behind_a_variable_and_with_quoted_names(shell, database, tmp_path):
    (tmp_path / "rows").write_text("7\n")
    script = f"""CREATE TABLE {database} (n INT); SET spark.sql.ansi.doubleQuotedIdentifiers=true;
        ${{verb}} DATA LOCAL INPATH '{tmp_path}/rows' INTO TABLE "{database}"; SELECT * FROM {database}"""
    done = run(shell, script, "--hivevar=verb=LOAD")
    assert done.stdout == "7\n", done.stderr


def test_local_never_means_the_servers_disk(standalone, database, tmp_path):
    (folder := standalone.files / database).mkdir()
    (folder / "in").write_text("1\n")
    write = f"INSERT OVERWRITE LOCAL DIRECTORY '{folder}/out' SELECT 1"
    put = f"dfs -put {folder}/in {folder}/copy"
    remote = ["sql", "-u", url(standalone)]
    for statement in [
        write,
        put,
        write.replace("LOCAL", "${where}"),
        put.replace("-put", "-copyFromLocal"),
        f"EXPLAIN ANALYZE LOAD DATA LOCAL INPATH '{folder}/in' INTO TABLE t",
    ]:
        done = run(remote, statement, "--hivevar=where=local")
        assert done.returncode == 1 and "LOCAL means the shell's machine" in done.stderr, done.stderr
    assert "dfs -get is not supported" in run(remote, put.replace("-put", "-get")).stderr
    assert [path.name for path in folder.iterdir()] == ["in"]
    assert run(remote, f"INSERT OVERWRITE DIRECTORY 'file:{folder}/far' SELECT 1").returncode == 0
    done = run(["sql", f"--data-dir={tmp_path}", f"--allow-path={folder}"], f"{write}; {put}")
    assert sorted(path.name for path in folder.iterdir()) == ["copy", "far", "in", "out"], done.stderr


def test_a_bucketed_table_gets_its_buckets(server, sql, home, database, tmp_path):
    (tmp_path / "rows").write_text("".join(f"{n}\n" for n in range(100)))
    sql("CREATE TABLE t (n INT) CLUSTERED BY (n) INTO 4 BUCKETS")
    done = run(
        ["sql", "-u", url(server)], f"LOAD DATA LOCAL INPATH '{tmp_path}/rows' INTO TABLE {database}.t"
    )
    assert done.returncode == 0, done.stderr
    assert sql("SELECT count(*), sum(n) FROM t") == [(100, 4950)]
    assert len(list((home / "t").glob("0*"))) == 4


@pytest.mark.parametrize("how, status", [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_upload_that_stops_loads_nothing(standalone, database, tmp_path, how, status):
    with (tmp_path / database).open("wb") as endless:
        endless.truncate(100 << 30)

    def staged():
        return list(standalone.warehouse.glob(f".skep-staging-*/*/{database}*"))

    with standalone.session() as sql:
        sql(f"CREATE TABLE {database} AS SELECT 'old' AS line")
        load = f"LOAD DATA LOCAL INPATH '{tmp_path / database}' OVERWRITE INTO TABLE {database}"
        with subprocess.Popen([binary(), "sql", "-u", url(standalone), "-e", load]) as process:
            try:
                wait_until(staged, "the upload")
            finally:
                process.send_signal(how)
            assert process.wait(timeout=60) == status
        wait_until(lambda: not staged(), "the clean-up")
        assert sql(f"SELECT * FROM {database}") == [("old",)]


@pytest.mark.parametrize("store", ["hdfs", "s3"])
def test_remote_stores(request, store, kinit, database, tmp_path):
    kinit("root")
    file = tmp_path / "rows"
    file.write_text(f"{'x' * 999}\n" * 12_000)
    with RemoteServer(tmp_path / "server", request.getfixturevalue(store)) as server:
        load = f"LOAD DATA LOCAL INPATH '{file}' INTO TABLE {database};"
        script = f"CREATE TABLE {database} (s STRING); {load * 2} SELECT sum(length(s)) FROM {database}"
        done = run(["sql", "-u", url(server)], script)
        assert done.stdout == f"{2 * 12_000 * 999}\n", done.stderr
