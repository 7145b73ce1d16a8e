import json
import os
import re
import subprocess
import sys

import pytest
from google.protobuf import json_format
from playwright.sync_api import expect

from tests.support import programs
from tests.support.waiting import eventually
from toolcrib.v1.gateway_pb2 import CallToolResponse

pytestmark = pytest.mark.slow

AWKWARD = 'it\'s "$(exit 1)" `x` \\ \n é 😀'


def run(page):
    page.get_by_role("button", name="Run", exact=True).click()
    return page.get_by_role("region", name="Result")


def test_a_tool_is_found_by_search_and_its_schema_is_read(page, enter):
    enter("tools")
    page.get_by_label("Search tools").fill("arguments back")
    expect(page.get_by_role("link", name="bank.wipe")).to_have_count(0)
    page.get_by_role("link", name="show.echo").click()
    page.get_by_role("button", name="Schema").click()
    expect(page.locator("pre").first).to_contain_text('"count": {')
    page.get_by_label("Search tools").fill("zzzzqqq")
    expect(page.get_by_role("heading", name="No tool matches")).to_be_visible()


def test_rows_show_as_a_table_with_their_digits(page, enter, database):
    user = enter("overview")
    user.toolkits.configure("postgres", {"url": database.url}, scope="user")
    page.goto(f"{page.url.partition('#')[0]}#/tools/postgres.db_query")
    sql = 'SELECT $1::int8 AS big, 1.10 AS price, NULL AS "__proto__", \'{"n": 1.0}\'::jsonb AS "7"'
    page.get_by_label("sql").fill(sql)
    page.get_by_role("button", name="Add to params").click()
    page.keyboard.type("9007199254740993")
    result = run(page)
    expect(result.get_by_role("cell")).to_have_text(
        ["9007199254740993", "1.10", "null", '{"n":1.0}']
    )
    expect(result.get_by_role("columnheader").first).to_have_text("bigbigint")
    with page.expect_download() as download:
        result.get_by_role("button", name="Download").click()
    assert json.loads(download.value.path().read_text())["rows"][0]["big"] == 9007199254740993

    page.get_by_role("link", name="postgres.db_stream").click()
    expect(page.get_by_role("heading", name="postgres.db_stream")).to_be_visible()
    page.get_by_label("sql").fill("SELECT generate_series(1, 20000) AS n")
    expect(result := run(page)).to_contain_text("The first 10,000 of 20,000 rows")
    expect(result.get_by_role("status")).to_have_text("ok")
    result.get_by_role("button", name="Next").click()
    expect(result.locator("td").first).to_have_text("1001")


def test_a_table_has_all_its_rows_and_the_results_other_fields(page, enter, database):
    user = enter("overview")
    user.toolkits.configure("postgres", {"url": database.url}, scope="user")
    database.run("CREATE TABLE t AS SELECT generate_series(1, 1000) AS n")
    page.goto(f"{page.url.partition('#')[0]}#/tools/postgres.db_query")
    page.get_by_label("sql").fill("SELECT n, E'a\\nb\\u202e' AS text FROM t")
    result = run(page)
    expect(result.locator("tbody tr")).to_have_count(1000)
    assert result.locator("td").last.inner_text() == "a\nb\\u202e"

    page.get_by_role("link", name="postgres.db_execute").click()
    expect(page.get_by_role("heading", name="postgres.db_execute")).to_be_visible()
    page.get_by_label("sql").fill("DELETE FROM t WHERE n < 3 RETURNING n")
    page.get_by_label("dry_run").check()
    run(page)
    page.get_by_role("button", name="Approve", exact=True).click()
    expect(result.locator("tbody tr")).to_have_count(2)
    expect(result.locator(".facts")).to_contain_text(re.compile("affected2.*committedfalse"))


def test_arguments_are_still_there_after_leaving_the_page(page, enter):
    enter("tools/show.echo")
    page.get_by_label("count").fill("7")
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("count")).to_have_value("7")


def test_the_gateways_problems_stand_beside_their_fields(page, enter):
    enter("tools/show.echo")
    count = page.get_by_label("count")
    count.fill("1.5")
    expect(run(page)).to_contain_text("INVALID_ARGUMENTS")
    expect(count).to_have_accessible_description(re.compile("Must be of type integer"))


def test_a_form_sends_nested_values_as_it_shows_them(page, enter):
    def sent():
        with page.expect_request("**/Call") as request:
            expect(run(page).get_by_role("status")).to_have_text("ok")
        return json.loads(request.value.post_data_json["arguments_json"])

    enter("tools/show.arrange")
    page.get_by_text("sharing", exact=True).click()
    expect(page.get_by_label("public")).to_be_visible()
    assert sent() == {}
    page.get_by_role("button", name="Remove from Item of rooms").last.click()
    page.get_by_label("public").check()
    assert sent() == {"sharing": {"public": True, "readers": []}, "rooms": [["north"]]}
    page.get_by_role("button", name="Clear sharing").click()
    assert sent() == {"rooms": [["north"]]}


def test_a_copied_call_hides_a_secret_inside_typed_json(page, enter):
    enter("tools/show.arrange")
    page.get_by_role("button", name="JSON").click()
    page.get_by_label("Arguments as JSON").fill('{"auth": {"user": "ana", "password": "hunter2"}}')
    page.get_by_role("button", name="Copy as Python").click()
    expect(page.get_by_role("dialog")).to_contain_text(
        '{"auth": {"user": "ana", "password": "SECRET"}}'
    )


def test_json_says_what_a_form_cannot(page, enter):
    enter("tools/show.echo")
    page.get_by_label("count").fill("12345678901234567890")
    page.get_by_role("button", name="JSON").click()
    text = page.get_by_label("Arguments as JSON")
    expect(text).to_have_value('{\n  "count": 12345678901234567890\n}')
    text.fill('{"count": 1, "count": 2}')
    run(page)
    expect(page.get_by_text("A key is repeated")).to_be_visible()
    text.fill('{"value": ""}')
    expect(run(page)).to_contain_text('"value": ""')


def test_progress_is_live_and_cancelling_stops_the_tool(page, enter):
    user = enter("tools/show.linger")
    result = run(page)
    expect(result).to_contain_text("1 of 4 Warming up")
    expect(result.get_by_role("progressbar")).to_have_js_property("value", 0.25)
    page.get_by_role("button", name="Cancel").click()
    expect(result).to_contain_text("The write may have happened")
    assert user.tools.call("show.await_stop").data is True


def test_a_destructive_try_waits_for_approval_and_runs_once(page, enter):
    user = enter("tools/bank.wipe", "owner")
    page.get_by_label("tag").fill(user.name)
    run(page)
    expect(page.get_by_role("article")).to_contain_text(f"{user.name} wants to run bank.wipe")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Cancel")).to_be_hidden()
    assert user.approvals.list() == []
    run(page)
    expect(page.get_by_role("article")).to_be_visible()
    page.reload()
    eventually(lambda: user.approvals.list() == [])

    page.get_by_label("tag").fill(user.name)
    result = run(page)
    page.get_by_role("button", name="Approve", exact=True).click()
    expect(result.get_by_role("status")).to_have_text("ok")
    assert user.tools.call("bank.times", {"tag": user.name}).data == 1


def test_a_try_that_another_must_approve_runs_when_they_do(page, enter, keeper):
    user = enter("tools/bank.wipe", "agent")
    page.get_by_label("tag").fill(user.name)
    result = run(page)
    expect(page.get_by_text("Somebody else must approve this")).to_be_visible()
    keeper.approvals.approve(user.approvals.list()[0].id)
    expect(result.get_by_role("status")).to_have_text("ok")


def test_a_tools_question_is_answered_in_place(page, enter):
    enter("tools/bank.deliver")
    result = run(page)
    result.get_by_label("City").fill("Oslo")
    page.keyboard.press("Enter")
    expect(result).to_contain_text("Oslo/0")


def test_a_picture_is_shown(page, enter):
    enter("tools/show.picture")
    expect(run(page).get_by_role("img")).to_have_js_property("naturalWidth", 1)


@pytest.mark.parametrize("language", ["Python", "grpcurl"])
def test_a_copied_call_runs_as_it_is_and_holds_no_secret(page, enter, language):
    user = enter("tools/show.echo")
    page.get_by_label("value").fill(json.dumps([AWKWARD, None, True]))
    page.get_by_label("count").fill("9007199254740993")
    page.get_by_label("pin").fill("the-pin")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name=f"Copy as {language}").click()
    page.get_by_role("dialog").get_by_role("button", name="Copy").click()
    expect(page.get_by_text("Copied.")).to_be_visible()
    code = page.evaluate("navigator.clipboard.readText()")
    assert "the-pin" not in code and user.key not in code

    path = os.pathsep.join([str(programs.require("grpcurl").parent), os.defpath])
    printed = subprocess.check_output(
        [sys.executable if language == "Python" else "sh", "-c", code],
        env={"PATH": path, "TOOLCRIB_KEY": user.key, "PYTHONUTF8": "1"},
        encoding="utf-8",
    )
    wanted = {"value": [AWKWARD, None, True], "count": 9007199254740993}
    if language == "Python":
        assert printed == f"{wanted}\n"
    else:
        result = json_format.Parse(printed, CallToolResponse()).result
        assert json.loads(result.data_json) == wanted
