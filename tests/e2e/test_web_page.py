"""The web page, in Chromium."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from support.audit import audited
from support.browser import chromium, visit
from support.certificates import Authority
from support.client import Sql, SqlError
from support.gate import Gate
from support.numbers import create_numbers
from support.server import DISTRIBUTED, Server, wait_until

MARKUP = "<img src=x onerror=alert(1)>"
SLOW = "SELECT max(hash(id)) FROM range(1000000000000)"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, playwright.chromium.launch(**chromium()) as browser:
        yield browser


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("web"), *DISTRIBUTED, "--max-running=1") as server:
        with server.session() as sql:
            create_numbers(server, sql)
        yield server


@pytest.fixture
def page(browser, server):
    with visit(browser, f"http://{server.http_address}/", timezone_id="Asia/Tokyo") as page:
        yield page


def go(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def run(page, script):
    go(page, "SQL")
    page.get_by_role("textbox", name="SQL").fill(script)
    page.keyboard.press("Control+Enter")


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def test_the_box_runs_a_script_in_one_session(page, database):
    run(
        page,
        f"""CREATE DATABASE {database}; USE {database};
        CREATE TABLE t (id BIGINT, name STRING);
        INSERT INTO t VALUES (9007199254740993, '蜂;巢'), (2, NULL);
        SELECT * FROM t ORDER BY id""",
    )
    expect(page.get_by_role("status")).to_have_text(
        [re.compile(f"{end}$") for end in ["OK"] * 3 + ["2 rows written", "2 rows"]]
    )
    expect(page.get_by_role("columnheader")).to_have_text(["idbigint", "namestring"])
    expect(page.get_by_role("cell")).to_have_text(["2", "NULL", "9007199254740993", "蜂;巢"])

    page.get_by_role("textbox").fill("DROP TABLE t;\nSELECT count(*) FROM t")
    page.keyboard.press("Shift+Home")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("cell")).to_have_text(["2"])

    run(page, "SELECT id FROM range(5000)")
    expect(page.get_by_role("status")).to_contain_text("The first 1,000 rows")


def test_an_error_is_shown_at_its_place_and_ends_the_script(page):
    run(page, "SELECT '🐝';\n-- next\nSELECT n,\n  '🐝', nope FROM numbers;\nSELECT 3")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("line 4, column 8.*UNRESOLVED_COLUMN"))
    expect(page.locator("mark")).to_have_text("nope")
    assert (
        page.get_by_role("textbox").evaluate("it => it.value.slice(it.selectionStart, it.selectionEnd)")
        == "nope"
    )
    expect(page.locator(".badge")).to_have_text(["finished", "failed"])


def test_cancel_in_the_box_leaves_out_the_rest(page, server, database):
    run(page, f"{SLOW}; CREATE DATABASE {database}")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("status")).to_have_text(["cancelled"])
    with server.session() as sql:
        assert (database,) not in sql("SHOW DATABASES")


def test_another_clients_statements_are_listed_and_cancelled_by_keyboard(page, server):
    with (
        server.session() as first,
        server.session() as second,
        Gate((server.files / "numbers").iterdir()) as gate,
    ):
        first.cursor.execute("SELECT sum(n + 1) AS first_one FROM numbers", async_=True)
        gate.wait()
        expect(row(page, "first_one")).to_contain_text("running")
        second.cursor.execute(f"{SLOW} second_one", async_=True)
        expect(row(page, "second_one")).to_contain_text("queued")

        row(page, "second_one").get_by_role("button", name="Cancel").focus()
        for _ in range(4):
            page.wait_for_event("requestfinished")
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text("second_one")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(row(page, "second_one")).to_contain_text("cancelled")
        gate.release()
        expect(row(page, "first_one")).to_contain_text("finished")

    page.get_by_role("searchbox").fill("_ONE")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_role("link", name=re.compile("^cancelled")).click()
    expect(page.locator("tbody tr")).to_have_text([re.compile("second_one")])
    page.get_by_role("searchbox").fill("' OR ${x} ? \\")
    expect(page.get_by_text("No statement matches")).to_be_visible()


def test_the_box_tells_that_its_statement_is_queued(page, server):
    with server.session() as other:
        other.cursor.execute(f"{SLOW} ahead", async_=True)
        expect(row(page, "ahead").get_by_role("progressbar")).to_be_visible()
        run(page, SLOW)
        expect(page.get_by_role("status")).to_have_text(["queued"])
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_role("status")).to_have_text(["cancelled"])


def test_a_plan_is_drawn_as_stages(page, server):
    with server.session() as sql:
        sql("SELECT n % 7 AS staged, count(*) FROM numbers GROUP BY 1")
    row(page, "staged").get_by_role("link").click()
    scan = page.locator(".stage").last
    expect(scan.locator("header")).to_contain_text("2 tasks, to stage")
    expect(scan.get_by_title("Rows").last).to_have_text("40,000")
    expect(page.locator(".stage-box")).to_have_count(page.locator(".stage").count())
    page.locator(".stage-box").last.click()
    expect(scan.get_by_role("heading")).to_be_focused()


def test_a_spill_is_shown(browser, tmp_path):
    with (
        Server(tmp_path, "--memory-limit=64MiB") as server,
        visit(browser, f"http://{server.http_address}/") as page,
    ):
        expect(page.get_by_text("No statements yet")).to_be_visible()
        sort = "SELECT id, repeat('x', 2000 + id % 2) AS text FROM range(40000) ORDER BY -id, text"
        run(page, f"CREATE TABLE t AS {sort}")
        page.get_by_role("link", name="CREATE TABLE").click()
        expect(page.locator(".operator", has_text="Sort").locator(".spill").first).to_contain_text("MiB")


def test_sessions_and_executors(page, server):
    with server.session() as sql:
        sql("SELECT 1 AS of_this_session")
        go(page, "Sessions")
        row(page, "HiveServer2").get_by_role("link").click()
        expect(row(page, "of_this_session")).to_be_visible()
    go(page, "Executors")
    expect(page.locator("tbody .sql")).to_have_text(sorted(server.executor_addresses("address")))
    expect(page.get_by_text("executors, at most 2")).to_be_visible()


def test_users_text_stays_text(page, server):
    with Sql(server.hive_port, MARKUP) as sql:
        with pytest.raises(SqlError):
            sql(f"SELECT `{MARKUP}`")
        expect(row(page, "SELECT `<img").get_by_role("cell", name=MARKUP, exact=True)).to_be_visible()
        row(page, "SELECT `<img").get_by_role("link").click()
        expect(page.locator("main .problem")).to_contain_text(MARKUP)
        assert page.locator("main img").count() == 0
        go(page, "Sessions")
        expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
    run(page, f"SELECT '{MARKUP}' AS `{MARKUP}`")
    expect(page.get_by_role("cell")).to_have_text([MARKUP])
    expect(page.get_by_role("columnheader")).to_contain_text([MARKUP])
    assert page.locator("main img").count() == 0
    assert (
        page.evaluate("() => { try { document.body.innerHTML = '' } catch (error) { return error.name } }")
        == "TypeError"
    )


def test_the_theme_follows_the_system_until_one_is_chosen(page):
    light, dark = "rgb(248, 246, 241)", "rgb(22, 21, 19)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Dark theme", pressed=True).click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_the_page_outlasts_a_restart(browser, tmp_path):
    with Server(tmp_path) as server, visit(browser, f"http://{server.http_address}/") as page:
        run(page, "SELECT 1")
        expect(page.get_by_role("cell")).to_have_text(["1"])
        go(page, "Statements")
        server.kill()
        expect(page.get_by_role("alert")).to_contain_text("Trying again")
        server.start()
        expect(page.get_by_text("No statements yet")).to_be_visible()
        run(page, "SELECT 2")
        expect(page.get_by_role("alert")).to_contain_text("The session has ended")
        run(page, "SELECT 3")
        expect(page.get_by_role("cell")).to_have_text(["3"])
        page.goto("about:blank")
        wait_until(lambda: server.metrics()['skep_sessions{protocol="web"}'] == 0, "the sessions to close")


def log_in(page, user, password):
    page.get_by_label("User").fill(user)
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")


def test_users_see_their_own_statements_and_admins_all(browser, tmp_path):
    authority, users = Authority(tmp_path / "tls"), tmp_path / "users"
    users.mkdir()
    for user in ("alice", "bob"):
        (users / user).write_text(f"{user}'s sécret")
    with (
        Server(tmp_path, f"--password-dir={users}", "--admin=alice", *authority.flags()) as server,
        visit(browser, f"https://{server.http_address}/") as page,
    ):
        with audited(server, "is wrong", protocol="web", principal="alice"):
            log_in(page, "alice", "guess")
            expect(page.get_by_role("alert")).to_contain_text("the user name or password is wrong")
        for user, seen in [("alice", ["alice"]), ("bob", ["bob"]), ("alice", ["alice", "bob", "alice"])]:
            log_in(page, user, f"{user}'s sécret")
            go(page, "SQL")
            expect(page.get_by_role("textbox")).to_be_empty()
            run(page, "SELECT current_user()")
            expect(page.get_by_role("cell")).to_have_text([user])
            go(page, "Statements")
            expect(page.locator("td:nth-child(3)")).to_have_text(seen)
            token = page.evaluate("JSON.parse(localStorage.login).token")
            page.get_by_role("button", name="Log out").click()

        page.get_by_text("Use a token").click()
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("#user")).to_have_text("alice")
        assert page.context.cookies() == []

        server.restart()
        expect(page.get_by_role("alert")).to_contain_text("log in again")


def test_a_kerberos_ticket_logs_in_by_itself(browser, kdc, tmp_path):
    with Server(tmp_path, *kdc.flags(), "--http-principal=HTTP/localhost", env=kdc.env) as server:
        url = f"http://localhost:{server.http_port}/"
        with visit(browser, url) as page:
            page.get_by_role("button", name="Log in with Kerberos").click()
            expect(page.get_by_role("alert")).to_contain_text("Run kinit")
        flags = ["--auth-server-allowlist=localhost", "--disable-auth-negotiate-cname-lookup"]
        trusting = chromium(*flags, env=kdc.kinit("bob"))
        # On Linux, Chromium loads its Kerberos library only once a profile has met a challenge.
        (profile := tmp_path / "profile").mkdir()
        (profile / "Local State").write_text('{"net": {"received_http_auth_negotiate_headers": true}}')
        with browser.browser_type.launch_persistent_context(profile, **trusting) as context:
            page = context.new_page()
            page.goto(url)
            expect(page.locator("#user")).to_have_text("bob")
            run(page, "SELECT current_user()")
            expect(page.get_by_role("cell")).to_have_text(["bob"])
