"""A stand-in for a model provider's HTTP API, on loopback, for its real SDK to talk to."""

import json

from tests.support.upstream import Answer, Upstream


class ScriptedModel(Upstream):
    """Answers each POST with the next of `replies`, and keeps its body in `requests`."""

    def __init__(self):
        super().__init__(self._reply)
        self.replies = []
        self.requests = []

    def _reply(self, request):
        self.requests.append(json.loads(request.body))
        if not self.replies:
            return Answer(400, b"The script has ended")
        return Answer(body=self.replies.pop(0))
