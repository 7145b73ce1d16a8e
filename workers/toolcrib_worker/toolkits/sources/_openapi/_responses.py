"""An HTTP reply as a tool's result. It is never checked against the document."""

import contextlib
import re
from collections.abc import Collection
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import httpx2
import msgspec

from toolcrib_worker import File, Output, RawJson, ToolError, to_json
from toolcrib_worker.toolkits.sources._importing import Unimportable
from toolcrib_worker.toolkits.sources._openapi._bodies import (
    BINARY,
    BYTES,
    JSON,
    MEDIA_TYPE,
    essence,
    is_json,
)
from toolcrib_worker.toolkits.sources._openapi._document import Document
from toolcrib_worker.toolkits.sources._openapi._operations import Operation
from toolcrib_worker.toolkits.sources._openapi._parameters import Declared
from toolcrib_worker.toolkits.sources._openapi._schemas import Node
from toolcrib_worker.toolkits.sources._openapi._values import listed, mapping, shortened, text
from toolcrib_worker.toolkits.sources._reading import with_whole_characters
from toolcrib_worker.toolkits.sources._upstream import Reply

_USEFUL_HEADER = re.compile(
    r"allow|content-range|etag|link|retry-after|(.*-)?location|azure-asyncoperation"
    r"|x-(total|next|page|pagination|continuation).*"
)
_TEXTUAL = re.compile(r"text/|.*(json|xml|yaml|javascript|urlencoded|graphql|sql|jwt|jsonl)$|$")
_SAME_AS_JSON = re.compile(r"(application|text)/(json|xml|(x-)?yaml)|text/plain|.*\*.*")
"""Beside JSON these only spell the same answer otherwise, where CSV or a PDF is another thing."""
_MAX_CHOICES = 20
_PASSING = (408, 429, 500, 502, 503, 504)
_UNSURE = (302, 502, 504)
"""After which nobody knows whether a write was done."""


class ExpectedReply(NamedTuple):
    accept: str
    headers: frozenset[str]
    choices: list[str]
    argument: str
    """Picks one of the choices in place of `accept`. Empty if there are none."""

    @property
    def nodes(self) -> dict[str, Node]:
        about = {"type": "string", "enum": self.choices, "description": "The format of the answer."}
        default = {"default": self.accept} if self.accept in self.choices else {}
        return {self.argument: Node(about | default)} if self.argument else {}


def expected_of(document: Document, operation: Operation, declared: Declared) -> ExpectedReply:
    """The media types to ask for, and the headers that the document thinks worth naming."""
    types = listed(operation.own.get("produces") or document.root.get("produces"))
    headers = set[str]()
    for status, given in mapping(operation.own.get("responses")).items():
        if status.startswith("2"):
            with contextlib.suppress(Unimportable):
                response = document.resolved(given)
                types = [*types, *mapping(response.get("content"))]
                headers.update(map(str.lower, mapping(response.get("headers"))))
    names = [name for name in dict.fromkeys(map(text, types)) if MEDIA_TYPE.fullmatch(name)]
    as_json = sorted(filter(is_json, names), key=lambda name: essence(name) != JSON)
    said = declared.get(("header", "accept"), {})
    own = _accepted(document, said)
    accept = ", ".join(own[:1] or as_json[:1] or names[:10]) or "*/*"
    others = [
        name for name in names if said or not (as_json and _SAME_AS_JSON.fullmatch(essence(name)))
    ]
    choices = list(dict.fromkeys([*own, *as_json[:1], *others]))[:_MAX_CHOICES]
    argument = text(said.get("name")).strip() or "accept"
    taken = any(name == argument for location, name in declared if location != "header")
    if taken or len(choices) < 2:
        choices, argument = [], ""
    return ExpectedReply(accept, frozenset(headers), choices, argument)


def _accepted(document: Document, parameter: dict[str, Any]) -> list[str]:
    """The types that a declared `Accept` header names, its default first."""
    with contextlib.suppress(Unimportable):
        schema = document.resolved(parameter.get("schema", parameter))
        named = map(text, [schema.get("default"), *listed(schema.get("enum"))])
        return [name for name in named if "/" in name and name.isascii() and name.isprintable()]
    return []


def result_of(request: httpx2.Request, reply: Reply, named: Collection[str], safe: bool) -> Output:
    """Raises `ToolError` for a status that is no success."""
    status = reply.status
    failed = status >= 300 and status not in (303, 304)
    data: dict[str, Any] = {"status": status}
    if headers := _headers(reply, named, every=request.method in ("HEAD", "OPTIONS")):
        data["headers"] = headers
    media_type = essence(reply.headers.get("content-type", ""))
    content, data["body"] = [], None
    if (written := _text(reply, media_type)) is not None:
        written = reply.auth.scrub(written) if failed else _without_key(written, reply)
        data["body"] = _body(written, media_type, reply.truncated)
        if reply.encoding and reply.encoding.guessed:
            data["guessed_encoding"] = reply.encoding.name
    elif not reply.truncated:
        name = reply.filename or unquote(request.url.path)
        name = reply.auth.scrub(re.split(r"[/\\]", name)[-1][-200:])
        content.append(File(reply.body, text(name) or "response", media_type or BYTES))
    elif safe and not failed:  # Half of a file is of no use.
        limit = f"max_response_bytes ({len(reply.body):,})"
        raise ToolError(f"The file is larger than {limit}.", code="TOO_LARGE", data=data)
    if reply.truncated:
        data["truncated"] = True
    if not failed:
        return Output(_as_json(data), content)
    message = f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}".rstrip()
    message += f": {shortened(' '.join(written[:2000].split()), 300)}" if written else "."
    if unknown := not safe and status in _UNSURE:
        message += " The write may or may not have happened: check before you repeat it."
    raise ToolError(
        message,
        code="RATE_LIMITED" if status == 429 else "TOOL_ERROR",
        data=_as_json(data),
        content=content,
        retryable=safe and status in _PASSING,
        outcome_unknown=unknown,
    )


def _headers(reply: Reply, named: Collection[str], *, every: bool) -> dict[str, str]:
    return {
        name: reply.auth.scrub(value)
        for name, value in reply.headers.items()
        if (every or name in named or _USEFUL_HEADER.fullmatch(name)) and "cookie" not in name
    }


def _text(reply: Reply, media_type: str) -> str | None:
    """None if the body is not text."""
    is_text = _TEXTUAL.match(media_type) or (reply.charset and not BINARY.match(media_type))
    if (reply.body and not is_text) or (written := reply.text()) is None:
        return None
    return text(written) if media_type or "\0" not in written else None


def _without_key(written: str, reply: Reply) -> str:
    """A link to the next page repeats the query. Nothing else of a success is touched."""
    for name, key in reply.auth.query.items():
        written = written.replace(f"{name}={quote(key, safe='')}", f"{name}=***")
    return written


def _body(written: str, media_type: str, truncated: bool) -> RawJson | str | None:
    if not truncated and (is_json(media_type) or written.lstrip()[:1] in ("{", "[")):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            # Its syntax alone is checked, so a number need not fit a float.
            msgspec.json.decode(whole := with_whole_characters(written), type=msgspec.Raw)
            return RawJson(whole.strip())
    return written or None


def _as_json(data: dict[str, Any]) -> RawJson:
    """Joined as text, so that the body is never parsed and written again."""
    return RawJson("{" + ",".join(f'"{key}":{to_json(item)}' for key, item in data.items()) + "}")
