"""Every operation of an OpenAPI document imports, exports, and sends requests that are valid.

Each is called with only what it requires, and with all that it takes. The calls go to a local
server, whatever the document says, and `openapi_judge` reads what that server received.
"""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.corpus.openapi_arguments import generate
from tests.corpus.openapi_judge import Judge
from tests.support.providers import export_faults
from tests.support.upstream import Answer, Upstream

MAX_SCHEMA_BYTES = 64_000

_LEVELS = (0, 4)
"""How deep optional members are given."""
_CALLS_AT_ONCE = 4
_CHANGING_GETS = {"GET /user/logout"}
"""Those whose names say that they change something, and which so count as writes."""


class _Server(Upstream):
    """Says in each answer which request it was, so that calls can be made side by side."""

    def __init__(self):
        super().__init__(self._keep)
        self._numbers = itertools.count()
        self.by_etag = {}

    def _keep(self, request):
        etag = str(next(self._numbers))
        self.by_etag[etag] = request
        return Answer(headers={"etag": etag})


def check(folder, crib):
    for path in sorted(p for p in folder.iterdir() if p.suffix in (".json", ".yaml", ".yml")):
        with _Server() as server:
            for subject, faults in _check_document(crib, server, path):
                yield f"{path.name}: {subject}", faults


def _check_document(crib, server, path):
    judge = Judge(path, f"{server.url}/base")
    settings = {"spec": str(path.absolute()), "base_url": judge.base_url, "auth": judge.auth}
    reply = crib.toolkits.configure("openapi", settings, name="api")
    if reply.status != "ok":
        yield "imports", [reply.message]
        return
    # A description ends with the method and the path.
    listed = [tool for tool in crib.tools.list() if tool.path.startswith("api.")]
    tools = {tool.description.rpartition("\n")[2]: tool for tool in listed}
    faults = [f"{route} is missing" for route in judge.operations if route not in tools]
    largest = max((len(tool.input_schema_json.encode()) for tool in listed), default=0)
    if largest > MAX_SCHEMA_BYTES:
        faults.append(f"an input schema has {largest:,} bytes")
    counts = f"{len(tools)} of {len(judge.operations)} operations"
    yield f"imports {counts}, the largest schema {largest:,} bytes", faults + reply.warnings
    with ThreadPoolExecutor(_CALLS_AT_ONCE) as threads:
        made = threads.map(partial(_calls, crib), tools.values())
        for (route, tool), calls in zip(tools.items(), made, strict=True):
            faults = export_faults(tool)
            reads = route.startswith(("GET ", "HEAD ", "OPTIONS ")) and route not in _CHANGING_GETS
            if tool.destructive == reads:
                faults.append(f"destructive is {tool.destructive}")
            for arguments, result in calls:
                if result.success:
                    request = server.by_etag.pop(result.data["headers"]["etag"])
                    faults += judge.faults(route, arguments, request)
                else:
                    faults.append(f"{result.error_code}: {result.error}")
            yield tool.name, faults


def _calls(crib, tool):
    least, most = (generate(tool.input_schema, n, random.Random(tool.name)) for n in _LEVELS)
    distinct = [least] if least == most else [least, most]
    return [(arguments, crib.tools.call(tool.path, arguments)) for arguments in distinct]
