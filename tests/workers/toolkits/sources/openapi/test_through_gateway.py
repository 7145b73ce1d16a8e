"""The toolkit in a sandboxed worker, behind a real gateway."""

import json

from tests.support.upstream import Answer
from tests.workers.toolkits.sources.openapi.documents import INTEGER, having, taking


def test_a_document_in_two_files_is_called_without_the_callers_key(
    gateway, new_key, upstream, tmp_path
):
    (tmp_path / "api.json").write_text(json.dumps(taking({"$ref": "order.json"})))
    (tmp_path / "order.json").write_text(json.dumps(having(["n"], n=INTEGER)))
    settings = {"spec": str(tmp_path / "api.json"), "spec_folder": str(tmp_path)}
    upstream.script.append(Answer(201, b'{"total": 1.10}', {"content-type": "application/json"}))
    with gateway.client(key := new_key()) as crib:
        reply = crib.toolkits.configure(
            "openapi", settings | {"base_url": upstream.url}, name="api"
        )
        assert (reply.status, reply.warnings) == ("ok", []), reply.message
        assert crib.tools.call("api.t.op", {"body": {}}).error_code == "INVALID_ARGUMENTS"
        result = crib.tools.call("api.t.op", {"body": {"n": 9007199254740993}})
    assert result.data_json == '{"status":201,"body":{"total": 1.10}}'
    (sent,) = upstream.received
    assert sent.body == b'{"n":9007199254740993}'
    assert key not in f"{sent.target} {sent.headers}" and "authorization" not in sent.headers
