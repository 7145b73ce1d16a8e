"""Sending an operation, and what its response means for the caller."""

from collections.abc import Mapping
from typing import Any

import httpx2

from toolcrib_worker import Context, ToolError, to_json
from toolcrib_worker.toolkits.sources._reading import read_json
from toolcrib_worker.toolkits.sources._upstream import Reply, Upstream

_HEADERS = {
    "content-type": "application/json",
    "accept": "application/graphql-response+json, application/json;q=0.9",
}
_MAX_ERRORS_QUOTED = 5
_MAX_QUOTE_CHARS = 500
_UNKNOWN = "The mutation may or may not have happened: check before you repeat it."


class Response:
    def __init__(self, reply: Reply) -> None:
        self.status, self.truncated = reply.status, reply.truncated
        self._reply = reply
        self._text = reply.text() or reply.body.decode("utf-8-sig", errors="replace")
        body = read_json(self._text)
        body = body if isinstance(body, dict) else {}
        errors = body.get("errors") or []
        self.data = body.get("data")
        self.errors = errors if isinstance(errors, list) else [errors]
        self.is_graphql = bool(self.errors) or isinstance(self.data, dict)

    @property
    def complaint(self) -> str:
        """What went wrong, in the server's words."""
        if self.errors:
            said = " ".join(map(self._quote, self.errors[:_MAX_ERRORS_QUOTED]))
            more = len(self.errors) - _MAX_ERRORS_QUOTED
            said += f" There are {more:,} more errors." if more > 0 else ""
            return said if self.status == 200 else f"HTTP {self.status}: {said}"
        if 300 <= self.status < 400 and (place := self._reply.headers.get("location")):
            return f"The endpoint has moved to {self._short(place.partition('?')[0])}."
        what = "" if self.is_graphql else ", and no GraphQL response"
        return f"The server answered HTTP {self.status}{what}."

    def _quote(self, error: Any) -> str:
        message = error.get("message") if isinstance(error, dict) else error
        text = self._short(message if isinstance(message, str) else to_json(error))
        path = self._short(".".join(map(str, _path_of(error))))
        return (f"{path}: " if path else "") + text + ("" if text.endswith((".", "?")) else ".")

    def _short(self, text: str) -> str:
        return self._reply.auth.scrub(text).strip()[:_MAX_QUOTE_CHARS]

    def result(self, *, safe: bool) -> Any:
        """The response's `data`. Raises `ToolError` if there is anything else to tell."""
        if self.truncated:
            message = (
                f"The response is larger than {len(self._reply.body):,} bytes "
                "(max_response_bytes). Ask for fewer items, or select fewer fields."
            )
            message += "" if safe else f" {_UNKNOWN}"
            raise ToolError(message, code="TOO_LARGE", outcome_unknown=not safe)
        if self.is_graphql and not self.errors and self.status < 300:
            return self.data
        message, unknown = self.complaint, False
        results = self.data.values() if isinstance(self.data, dict) else ()
        if not safe and any(result is not None for result in results):
            message += " The mutation ran, and the data has its result: do not just repeat it."
        elif not safe and self._may_have_run:
            message, unknown = f"{message} {_UNKNOWN}", True
        text = self._reply.auth.scrub(self._text)
        body = read_json(text)
        data = body if self.is_graphql else {"status": self.status, "body": body or text[:2000]}
        raise ToolError(
            message,
            code="RATE_LIMITED" if self.status == 429 else "TOOL_ERROR",
            data=data,
            retryable=self.status == 429 or (safe and self.status in (502, 503, 504)),
            outcome_unknown=unknown,
        )

    @property
    def _may_have_run(self) -> bool:
        # A failure within a result can turn all of it to null.
        within = any(len(_path_of(error)) > 1 for error in self.errors)
        return within or self.status >= 500 or (not self.is_graphql and self.status < 304)


def _path_of(error: Any) -> list[Any]:
    path = error.get("path") if isinstance(error, dict) else None
    if not isinstance(path, list):
        return []
    # graphql-ruby also gives a path when it refuses a document, starting with `mutation NAME`.
    return [] if path and " " in str(path[0]) else path


class Endpoint:
    def __init__(self, upstream: Upstream, url: str) -> None:
        self._upstream = upstream
        self._url = url

    async def post(
        self,
        ctx: Context | None,
        document: str,
        variables: Mapping[str, Any],
        *,
        safe: bool,
        max_bytes: int | None = None,
    ) -> Response:
        """Raises `ToolError` if no response comes."""
        body = to_json({"query": document, "variables": variables})
        request = httpx2.Request("POST", self._url, headers=_HEADERS, content=body.encode())
        return Response(await self._upstream.send(ctx, request, safe=safe, max_bytes=max_bytes))
