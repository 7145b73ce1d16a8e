"""A gateway whose tools make spans, and what a collector has received from it."""

import json
from pathlib import Path

from tests.support.plugins import without_built_ins
from tests.support.waiting import eventually
from toolcrib_worker.testing import LocalGateway

COLLECTOR_KEY = "collector-key-4f1c"
METRICS_TOKEN = "metrics-token-0123456789"

_PLUGIN = Path(__file__).parents[1] / "server/telemetry/plugins/traced.py"


def traced_gateway(env, **config):
    plugins = [*without_built_ins(), {"path": _PLUGIN, "max_calls": 4}]
    return LocalGateway(config={"plugins": plugins, **config}, env=env)


def json_log(gateway, **wanted):
    """The first entry with these values, once there is one."""

    def found():
        entries = (json.loads(line) for line in gateway.log.splitlines() if line.startswith("{"))
        return next((entry for entry in entries if wanted.items() <= entry.items()), None)

    return eventually(found)


def attributes(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


class Collector:
    def __init__(self):
        self.url = ""
        self.requests = []

    @property
    def spans(self):
        resources = [each for request in list(self.requests) for each in request.resource_spans]
        return [span for each in resources for scope in each.scope_spans for span in scope.spans]

    def span_of(self, call_id):
        """A call's own span, which is exported after those of its tool."""
        return eventually(
            lambda: [s for s in self.spans if attributes(s).get("gen_ai.tool.call.id") == call_id]
        )[0]

    def children(self, parent):
        return [span for span in self.spans if span.parent_span_id == parent.span_id]
