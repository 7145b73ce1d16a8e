"""Resources and prompts for a tool that is called in a test's own process."""

import base64
from collections.abc import Mapping
from typing import Any

from toolcrib import ErrorCode, InvalidRequestError, LimitError, Resource
from toolcrib._formats import json_text, templates
from toolcrib._formats.library_files import guess_mime_type
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib._protocol.library import Prompt
from toolcrib_worker._sdk.errors import ToolError

Resources = Mapping[str, str | bytes | Resource]
Fields = dict[str, Any]


class FakeLibrary:
    """Search counts the words of the query that a resource holds; it has no stems or weights."""

    def __init__(self, resources: Resources, prompts: Mapping[str, str]) -> None:
        self._resources = {name: _resource(name, given) for name, given in resources.items()}
        self._prompts = {
            name: vars(Prompt(name, template, slots=templates.slots_in(template)))
            for name, template in prompts.items()
        }

    def answer(self, method: str, params: Fields) -> Any:
        match method:
            case "resources.list":
                return _page(self._resources, params, "content")
            case "resources.get":
                found = _named("resource", self._resources, params["name"])
                return found | {"content": base64.b64encode(found["content"]).decode()}
            case "resources.search":
                return self._search(**params)
            case "prompts.list":
                return _page(self._prompts, params, "template")
            case "prompts.get":
                return _named("prompt", self._prompts, params["name"])
            case "prompts.render":
                return self._render(**params)
        raise ToolError(f"{method} needs a real gateway. Test it with LocalGateway.")

    def _search(self, query: str, prefix: str, limit: int) -> list[Fields]:
        scored = []
        for name, found in self._resources.items():
            text = "" if found["binary"] else found["content"].decode()
            held = (
                f"{name} {found['description']} {json_text.dumps(found['metadata'])} {text}".lower()
            )
            score = sum(word in held for word in query.lower().split())
            if score and name.startswith(prefix):
                scored.append((-score, name, _without(found, "content") | {"excerpt": text[:240]}))
        return [match for _, _, match in sorted(scored)[:limit]]

    def _render(self, name: str, values: Fields) -> str:
        try:
            return templates.render(name, _named("prompt", self._prompts, name)["template"], values)
        except InvalidRequestError as error:
            raise ToolError(str(error)) from None
        except LimitError as error:
            raise ToolError(str(error), code=ErrorCode.TOO_LARGE) from None


def _resource(name: str, given: str | bytes | Resource) -> Fields:
    resource = given if isinstance(given, Resource) else Resource(name, given)
    content = resource.content
    raw, binary = (content.encode(), False) if isinstance(content, str) else (content, True)
    mime_type = resource.mime_type or guess_mime_type(name, binary=binary)
    known = {"name": name, "mime_type": mime_type, "size": len(raw), "binary": binary}
    return vars(resource) | known | {"content": raw}


def _without(fields: Fields, key: str) -> Fields:
    return {name: value for name, value in fields.items() if name != key}


def _page(held: dict[str, Fields], params: Fields, body: str) -> list[Fields]:
    names = sorted(n for n in held if n.startswith(params["prefix"]) and n > params["after"])
    return [_without(held[name], body) for name in names[: params["limit"]]]


def _named(kind: str, held: dict[str, Fields], name: str) -> Fields:
    if name not in held:
        raise ToolError(f"No {kind} {quote(name)}.{did_you_mean(name, held)}")
    return held[name]
