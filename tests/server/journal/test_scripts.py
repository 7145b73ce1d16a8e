import httpx2
import pytest


def run(crib, script, **options):
    return crib.tools.call("code.run", {"script": script}, **options)


def test_it_gives_its_last_expression_and_what_it_printed(crib, books):
    script = "for n in range(2):\n    print(await tools.ledger.note(text=f'n{n}'))\n{'n': n}"
    assert run(crib, script).data == {"result": {"n": 1}, "output": "n0\nn1\n"}
    assert books.lines == ["n0", "n1"]


def test_numbers_keep_their_digits_and_warnings_are_passed_on(crib):
    text = "[123456789012345678901234567890,0.1,1.00000000000000000001]"
    result = run(crib, f"await tools.ledger.parrot(text='{text}')")
    assert result.data_json == f'{{"result":{text},"output":""}}'
    assert result.warnings == ["ledger.parrot: It is a parrot."]


def test_a_failed_call_can_be_caught(crib):
    script = (
        "try:\n    await call_tool('ledger.lok')\nexcept ToolError as e:\n    why = str(e)\nwhy"
    )
    assert run(crib, script).data["result"].startswith("UNKNOWN_TOOL: ledger.lok: ")


def test_an_error_has_the_line_the_writes_and_the_output(crib):
    result = run(crib, "await tools.ledger.note(text='a')\nprint('so far')\n1 / 0")
    assert "line 3: 1 / 0\nZeroDivisionError" in result.error
    assert result.error.endswith('were done:\n- ledger.note {"text":"a"}')
    assert (result.data, result.outcome_unknown) == ({"output": "so far\n"}, False)


@pytest.mark.parametrize(
    ("script", "code", "said"),
    [
        ("open('/etc/passwd').read()", "TOOL_ERROR", "PermissionError"),
        ("import socket", "TOOL_ERROR", "No module named 'socket'"),
        ("import os\nos.environ['HOME']", "TOOL_ERROR", "line 2"),
        ("x = 1\n1 +", "TOOL_ERROR", "line 2: 1 +\nSyntaxError"),
        ("while True: pass", "TIMEOUT", "max_seconds"),
        ("'a' * 10**8", "TOO_LARGE", "max_memory_mib"),
        ("[['a' * 1000] * 100] * 1000", "TOOL_ERROR", "too large"),
        (
            "async def f():\n  await tools.ledger.note(text='x')\nf()",
            "TOOL_ERROR",
            "line 3, f is never",
        ),
        ("await tools.ledger.note(text=tools.ledger.look())", "TOOL_ERROR", "Await it"),
        ("float('nan')", "TOOL_ERROR", "JSON has no nan"),
        ("tools.ledger.note(text='x')\n1", "TOOL_ERROR", "never awaited ledger.note"),
        ("await tools.ledger.note('x')", "TOOL_ERROR", "Name each argument"),
        ("t = tools.ledger\nawait t.look()", "TOOL_ERROR", "Spell each path out"),
        ("while True: await tools.ledger.look()", "TOOL_ERROR", "1,000 inner calls"),
    ],
)
def test_what_a_script_cannot_do(crib, books, script, code, said):
    result = run(crib, script)
    assert (result.error_code, books.lines) == (code, [])
    assert said in result.error
    assert run(crib, "1").data["result"] == 1


def test_what_can_be_iterated_is_a_list(crib):
    script = "import datetime\né = {'a': 1}\n"
    script += "{'é': é.keys(),\n 'b': range(2)}, datetime.datetime(2020, 1, 2) # end"
    assert run(crib, script).data["result"] == [{"é": ["a"], "b": [0, 1]}, "2020-01-02T00:00:00"]


def test_a_task_that_is_left_half_done_fails_the_script(crib):
    script = """
import asyncio
async def half():
    while True:
        await tools.ledger.look()
task = asyncio.create_task(half())
await tools.ledger.look()
"""
    assert "before all its tasks had" in run(crib, script).error


def test_output_is_bounded(crib):
    result = run(crib, "for _ in range(1000): print('x' * 50)")
    assert len(result.data["output"]) == 100 and "max_output_chars" in result.warnings[0]


def test_the_modules_that_its_description_names_can_be_imported(crib):
    [tool] = crib.tools.list(query="code.run")[:1]
    named = " ".join(tool.description.split()).partition("import only ")[2].partition(".")[0]
    assert run(crib, f"import {named.replace(' and', ',')}").error is None


def test_a_role_that_only_reads_may_run_scripts_that_only_read(user, books):
    reader = user("readonly")
    assert run(reader, "await tools.ledger.look()").success
    assert "may only read" in run(reader, "await tools.ledger.note(text='x')").error
    assert books.lines == []


def test_tools_are_found_and_have_signatures(crib):
    found = crib.tools.call("code.search", {"query": "pay somebody"}).data["tools"]
    assert found[0] == {
        "path": "ledger.pay",
        "description": "Pay somebody.",
        "side_effects": "write",
    }
    [text] = crib.tools.call("code.signatures", {"tools": ["ledger.pay"]}).content
    assert text.text.startswith("async def tools.ledger.pay(*, to: str) -> str:\n")
    assert "to: Who gets it." in text.text
    assert "ledger.pay" in crib.tools.call("code.signatures", {"tools": ["ledger.pey"]}).error


def test_code_mode_lists_three_tools(gateway):
    reply = httpx2.post(
        f"{gateway.http_url}/mcp?mode=code",
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
        headers={"authorization": f"Bearer {gateway.admin_key}", "accept": "application/json"},
    )
    tools = {tool["name"]: tool for tool in reply.json()["result"]["tools"]}
    assert tools.keys() == {"code__search", "code__signatures", "code__run"}
    assert "ledger" in tools["code__search"]["description"]
    assert tools["code__run"]["annotations"]["destructiveHint"]


def test_a_script_is_recorded_and_replayed(user, books):
    crib = user(on_approval=lambda _: True)
    script = "[await tools.ledger.look(), await tools.ledger.pay(to='ana')]"
    with crib.session(record=True) as recording:
        first = run(recording, script)
    with crib.session(replay=recording.id) as replay:
        again = run(replay, script)
        assert (again.replayed, again.data) == (True, first.data)
        assert run(replay, script + " ").error_code == "REPLAY_MISS"
    assert books.lines == ["ana"]
