"""What a server receives, and what its answers become."""

import pytest

from tests.support.upstream import HANG_UP, Answer

API = """
scalar Big
input W { or: [W!] name: String }
input Key @oneOf { id: ID sku: String }
type U { name: String broken: String pals: [U] }
type Query {
  users(where: W, limit: Int! = 10, note: String = "none"): [U]
  measure(big: Big, ratio: Float, key: Key): Big
  clash(selection: String, ctx: Int, self: Int): U
}
type Mutation { rename(name: String!): U }
"""
SECRET = "marker-90aa31c7"


def fail(request, **arguments):
    raise ValueError("It broke")


async def test_values_travel_as_variables_and_never_in_the_document(source):
    server, kit = await source(API)
    where = {"or": [{"or": [{"name": '"} } mutation { rename(name: "x") { name'}]}]}
    result = await kit.call("query.users", {"where": where, "selection": "name"})
    assert result.data == {"users": [{"name": "text"}]}
    assert server.sent["variables"] == {"where": where}
    assert "rename" not in server.sent["query"]


async def test_what_is_left_out_gets_its_default_and_null_stays_null(source):
    server, kit = await source(API)
    await kit.call("query.users")
    await kit.call("query.users", {"note": None, "limit": 2})
    assert [given for _, given in server.resolved] == [
        {"limit": 10, "note": "none"},
        {"limit": 2, "note": None},
    ]


async def test_numbers_keep_their_digits_both_ways(source):
    server, kit = await source(API)
    numbers = "[9007199254740993,123456789012345678901234567890,1.10,1e400,0.10000000000000000001]"
    server.script.append(Answer(body=f'{{"data": {{"measure": {numbers}}}}}'.encode()))
    result = await kit.call("query.measure", f'{{"big":{numbers},"ratio":2.50}}')
    assert f'"variables":{{"big":{numbers},"ratio":2.50}}'.encode() in server.last.body
    assert result.data_json == f'{{"measure":{numbers}}}'
    server.script.append(Answer(body=f'{{"data":{numbers},"errors":["x"]}}'.encode()))
    assert numbers in (await kit.call("query.measure")).data_json


@pytest.mark.parametrize(
    ("key", "valid"),
    [({"id": 1}, True), ({}, False), ({"id": None}, False), ({"id": 1, "sku": "a"}, False)],
)
async def test_one_of_takes_exactly_one_member(source, key, valid):
    server, kit = await source(API)
    assert (await kit.call("query.measure", {"key": key})).success == valid
    assert len(server.received) == valid


async def test_an_argument_may_have_any_name(source):
    server, kit = await source(API)
    given = {"selection": "mine", "ctx": 1, "self": 2}
    result = await kit.call("query.clash", given | {"selection_": "name"})
    assert (result.data, server.resolved) == ({"clash": {"name": "text"}}, [("clash", given)])


async def test_data_with_errors_is_an_error_that_keeps_both(source):
    _, kit = await source(API, broken=fail)
    result = await kit.call("query.users", {"selection": "name broken"})
    assert (result.error_code, result.error) == ("TOOL_ERROR", "users.0.broken: It broke.")
    assert result.data["data"] == {"users": [{"name": "text", "broken": None}]}
    assert result.data["errors"][0]["path"] == ["users", 0, "broken"]


@pytest.mark.parametrize(("failing", "ran"), [("broken", True), ("rename", False)])
async def test_an_error_within_a_mutations_result_says_that_it_ran(source, failing, ran):
    _, kit = await source(API, **{failing: fail})
    result = await kit.call("mutation.rename", {"name": "Bo"})
    assert ("The mutation ran" in result.error, result.retryable) == (ran, False)


async def test_a_mutation_whose_result_is_false_has_run_too(source):
    server, kit = await source(API)
    server.script.append(Answer(body={"data": {"rename": False}, "errors": ["No mail was sent"]}))
    assert "The mutation ran" in (await kit.call("mutation.rename", {"name": "Bo"})).error


async def test_a_write_whose_reply_is_lost_is_done_once(source):
    server, kit = await source(API)
    server.default = lambda request: server.execute(request) and HANG_UP
    result = await kit.call("mutation.rename", {"name": "Bo"})
    assert (result.outcome_unknown, result.retryable) == (True, False)
    assert server.resolved == [("rename", {"name": "Bo"})]


async def test_the_call_after_a_restart_works(serve, attach):
    first = serve(API)
    kit = await attach(first)
    first.__exit__()
    assert (await kit.call("query.users")).retryable
    serve(API, port=first.port)
    assert (await kit.call("mutation.rename", {"name": "Bo"})).success


@pytest.mark.parametrize(
    ("answer", "code", "unknown"),
    [
        (Answer(502, b"Bad gateway"), "TOOL_ERROR", True),
        (Answer(200, b"<html>"), "TOOL_ERROR", True),
        (Answer(body={"data": {"rename": "x" * 2**20}}), "TOO_LARGE", True),
        (Answer(body={"data": None, "errors": [{"path": ["rename", "id"]}]}), "TOOL_ERROR", True),
        (Answer(body={"errors": [{"path": ["mutation rename", "rename"]}]}), "TOOL_ERROR", False),
        (Answer(400, {"errors": [{"message": "No"}]}), "TOOL_ERROR", False),
        (Answer(429, headers={"retry-after": "0"}), "RATE_LIMITED", False),
    ],
)
async def test_a_failed_mutation_says_whether_it_may_have_run(source, answer, code, unknown):
    server, kit = await source(API)
    server.script.append(answer)
    result = await kit.call("mutation.rename", {"name": "Bo"})
    assert (result.error_code, result.outcome_unknown, len(server.received)) == (code, unknown, 1)


async def test_a_query_waits_as_it_is_told_and_an_http_error_keeps_its_body(source):
    server, kit = await source(API)
    server.script += [Answer(429, headers={"retry-after": "0"}), Answer(503, {"why": "upkeep"})]
    result = await kit.call("query.users")
    assert (result.data, result.retryable) == ({"status": 503, "body": {"why": "upkeep"}}, True)


@pytest.mark.parametrize(
    ("body", "charset", "text"),
    [
        (b'\xef\xbb\xbf{"data":{"measure":"\xc3\xa9"},"errors":[]}', "", "é"),
        (b'{"data":{"measure":"\xe9"},"errors":null}', "; charset=iso-8859-1", "é"),
        (b'{"data":{"measure":"a"}}', "; charset=utf-16", "a"),
        (b'{"data":{"measure":"a"}}', "; charset=zlib; by=é", "a"),
        (rb'{"data":{"measure":"\ud83d\ude00 \\ud83d \ud83d"}}', "", "\U0001f600 \\ud83d \ufffd"),
    ],
)
async def test_a_response_is_read_as_servers_write_it(source, body, charset, text):
    server, kit = await source(API)
    server.script.append(Answer(200, body, {"content-type": f"application/json{charset}"}))
    assert (await kit.call("query.measure")).data == {"measure": text}


async def test_a_token_that_the_server_quotes_is_not_passed_on(serve, attach):
    server = serve(API)
    kit = await attach(server, auth={"token": SECRET})
    assert server.last.headers["authorization"] == f"Bearer {SECRET}"
    server.script.append(Answer(401, {"errors": [{"message": f"Bad token {SECRET}"}]}))
    result = await kit.call("query.users")
    assert result.error == "HTTP 401: Bad token ***."
    assert SECRET not in result.data_json
