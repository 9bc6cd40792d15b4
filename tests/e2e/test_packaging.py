"""The ways to install skep that docs/install.md gives. Each must work with no checkout at hand."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import uuid
from pathlib import Path

import pytest
import yaml

from support.flight import skep, url
from support.kubernetes.api import run
from support.server import DISTRIBUTED, ROOT, Server, binary, http_get

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
ARCHIVE = f"skep-{VERSION}-{os.uname().machine}-linux.tar.gz"
CHARTS = {"skep": "SkepCluster", "skep-operator": "CustomResourceDefinition"}
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
SHARED_BUILD = "--features=operator-dependencies"


def documented(start):
    """The words of the manual's command that begins so."""
    page = (ROOT / "docs/install.md").read_text(encoding="utf-8").replace("\\\n", "")
    return shlex.split(re.search(rf"(?m)^{re.escape(start)}.*", page)[0])


def check_main_job(program, home, monkeypatch):
    """Loads and converts a file on two executors, reads it through both protocols, and gets the web page."""
    monkeypatch.setenv("SKEP", str(program))
    monkeypatch.chdir(home)
    server = Server(home, *DISTRIBUTED)
    server.arguments.remove(f"--allow-path={ROOT / 'tests'}")
    server.env = {"HOME": str(home)}
    for part in range(2):
        (server.files / f"{part}.csv").write_text("".join(f"p{n % 2},{n}\n" for n in range(1000)))
    query = "SELECT page, count(*), sum(ms) FROM visits GROUP BY page ORDER BY page"
    with server, server.session() as sql:
        sql("CREATE TABLE raw (page STRING, ms INT) ROW FORMAT DELIMITED FIELDS TERMINATED BY ','")
        sql(f"LOAD DATA LOCAL INPATH '{server.files}' INTO TABLE raw")
        sql("CREATE TABLE visits STORED AS PARQUET AS SELECT * FROM raw")
        assert sql(query) == [("p0", 1000, 499_000), ("p1", 1000, 500_000)]
        shell = skep("sql", "-u", url(server), "--outputformat=csv2", "--showHeader=false", "-e", query)
        assert shell.stdout == "p0,1000,499000\np1,1000,500000\n", shell.stderr
        assert all(server.executor_tasks())
        assert [Path(f"/proc/{pid}/exe").resolve() for pid in server.children()] == [program] * 2
        status, page = http_get(server.http_address, "/")
        assets = set(re.findall(r'"(assets/[^"]+)"', page))
        assert status == 200 and "assets/main.js" in assets
        assert {http_get(server.http_address, f"/{asset}")[0] for asset in assets} == {200}


@pytest.fixture(scope="module")
def packaging_env():
    programs = subprocess.check_output(
        [sys.executable, "-m", "support.kubernetes.programs"], cwd=ROOT / "tests", text=True
    )
    return {
        "SKEP_OPERATOR": str(TARGET / "debug/skep-operator"),
        **os.environ,
        "SKEP": str(binary()),
        "PATH": f"{programs.splitlines()[-1]}:{os.environ['PATH']}",
    }


@pytest.fixture(scope="module")
def release(tmp_path_factory, packaging_env):
    folder = tmp_path_factory.mktemp("release")
    subprocess.run([ROOT / "scripts/package", "my release"], cwd=folder, env=packaging_env, check=True)
    yield folder / "my release"
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def prefix(release):
    """Stands for /usr/local."""
    folder = release.with_name("prefix")
    folder.mkdir()
    words = {f"skep-{VERSION}-x86_64-linux.tar.gz": ARCHIVE, "/usr/local": folder}
    command = [words.get(word, word) for word in documented("tar ")]
    assert folder in command
    subprocess.run(command, cwd=release, check=True)
    return folder


def test_a_release_has_the_checksum_of_each_file(release):
    files = {ARCHIVE, *(f"{chart}-{VERSION}.tgz" for chart in CHARTS)}
    assert {path.name for path in release.iterdir()} == {*files, "SHA256SUMS"}
    checked = subprocess.check_output(documented("sha256sum "), cwd=release, text=True)
    assert set(checked.splitlines()) == {f"{name}: OK" for name in files}


def test_the_archives_program_runs_the_main_job(prefix, tmp_path, monkeypatch):
    check_main_job(prefix / "bin/skep", tmp_path, monkeypatch)


def test_the_archive_has_the_operator_and_the_manual(prefix):
    assert run(prefix / "bin/skep-operator", "--version") == f"skep-operator {VERSION}\n"
    pages = [page.relative_to(ROOT) for page in ROOT.glob("docs/*.md")]
    for name in ["README.md", "CHANGELOG.md", "LICENSE", "manifests/Containerfile", *pages]:
        assert (prefix / "share/doc/skep" / name).read_bytes() == (ROOT / name).read_bytes()


def test_the_archive_has_each_shells_completions(prefix):
    share = prefix / "share"
    tab = """
        source "$1"
        COMP_LINE="skep do" COMP_POINT=7 COMP_WORDS=(skep do) COMP_CWORD=1
        complete -p skep >/dev/null && _skep skep do skep && echo "${COMPREPLY[@]}"
    """
    assert run("bash", "--norc", "-c", tab, "bash", share / "bash-completion/completions/skep") == "doctor\n"
    for shell, path in {"zsh": "site-functions/_skep", "fish": "vendor_completions.d/skep.fish"}.items():
        assert (share / shell / path).read_text() == skep("completions", shell).stdout


@pytest.mark.parametrize("chart", CHARTS)
def test_a_packaged_chart_is_clean_and_makes_what_its_folder_does(release, packaging_env, chart):
    helm = shutil.which("helm", path=packaging_env["PATH"])
    package = release / f"{chart}-{VERSION}.tgz"
    run(helm, "lint", "--strict", package)
    made = run(helm, "template", "sql", package)
    assert made == run(helm, "template", "sql", ROOT / "charts" / chart)
    assert CHARTS[chart] in [manifest["kind"] for manifest in yaml.safe_load_all(made) if manifest]


def test_another_program_is_not_packaged(packaging_env, tmp_path):
    env = {**packaging_env, "SKEP_OPERATOR": str(binary())}
    done = subprocess.run([ROOT / "scripts/package", tmp_path], env=env, capture_output=True, text=True)
    assert done.returncode == 1 and f"is skep {VERSION}, not skep-operator {VERSION}" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_manuals_install_command_has_the_checkouts_compiler_flags():
    command = documented("cargo install --locked --git")
    checkout = tomllib.loads((ROOT / ".cargo/config.toml").read_text())
    assert tomllib.loads(command[command.index("--config") + 1]) == {"target": checkout["target"]}


def test_installing_can_reuse_the_workspaces_build_of_its_dependencies():
    """With one feature less in a crate below DataFusion, the next test would build all of that again."""

    def crates(*selection):
        # Without a target, a crate that build scripts also use is listed with one set of its dependencies.
        tree = ["cargo", "tree", "--locked", "--target=host-tuple", "--prefix=none", "--format={p} {f}"]
        lines = subprocess.check_output([*tree, *selection], cwd=ROOT, text=True).splitlines()
        return {line.removesuffix(" (*)") for line in lines if str(ROOT) not in line}

    installed = crates("--package=skep", "--edges=no-dev", SHARED_BUILD)
    assert any(crate.startswith("datafusion ") for crate in installed)
    assert installed - crates("--workspace") == set(), "give skep the features that the workspace adds"


def commit_checkout(repository):
    """Makes a repository of the checkout's files as they are, whatever the state of its own."""
    env = {"PATH": os.environ["PATH"], "GIT_DIR": str(repository), "GIT_WORK_TREE": str(ROOT)}
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
        subprocess.run([*git, *command], cwd=ROOT, env=env, check=True)


def lend_dependencies(target):
    """Starts a target folder with the dependencies that scripts/test has built, and none of skep's crates.

    In one shared folder, Cargo would take the checkout's crates for the repository's, or replace them.
    """
    (target / "debug/build").mkdir(parents=True)
    for package in TARGET.glob("debug/build/*"):
        if not package.name.startswith("skep"):
            (target / "debug/build" / package.name).symlink_to(package)


@pytest.mark.timeout(3600)
def test_the_program_that_cargo_installs_from_git_runs_the_main_job(tmp_path, monkeypatch):
    repository, target = tmp_path / f"skep-{uuid.uuid4().hex}", tmp_path / "target"
    commit_checkout(repository)
    lend_dependencies(target)
    command = documented("cargo install --locked --git")
    command[command.index("--git") + 1] = repository.as_uri()
    command += ["--debug", SHARED_BUILD, "--target-dir", target, "--root", tmp_path]
    try:
        subprocess.run(command, cwd=tmp_path, env={**os.environ, "CARGO_INCREMENTAL": "0"}, check=True)
    finally:
        cargo_home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
        for folder in [repository, target, *cargo_home.glob(f"git/*/{repository.name}-*")]:
            shutil.rmtree(folder)
    check_main_job(tmp_path / "bin/skep", tmp_path, monkeypatch)
