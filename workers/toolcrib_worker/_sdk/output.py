"""What a tool may return, and how it becomes JSON and content."""

import dataclasses
import json
import mimetypes
from collections.abc import Mapping, Sequence
from typing import Any

import pydantic_core
from pydantic import BaseModel

from toolcrib import Content
from toolcrib._formats import json_text


class RawJson:
    """JSON that is already serialised. It reaches the caller as it is."""

    __slots__ = ("text",)

    def __init__(self, text: str | bytes) -> None:
        self.text = text if isinstance(text, str) else text.decode()


class Text(Content):
    """Text for a person or a model to read, as opposed to JSON data."""

    def __init__(self, text: str) -> None:
        super().__init__("text", text=str(text))


class Image(Content):
    def __init__(self, data: bytes, mime_type: str = "image/png") -> None:
        super().__init__("image", data=bytes(data), mime_type=mime_type)


class Audio(Content):
    def __init__(self, data: bytes, mime_type: str = "audio/wav") -> None:
        super().__init__("audio", data=bytes(data), mime_type=mime_type)


class File(Content):
    """A file's bytes. Text is encoded as UTF-8, and the type is by default guessed from `name`."""

    def __init__(self, data: bytes | str, name: str, mime_type: str = "", *, uri: str = "") -> None:
        super().__init__(
            "file",
            data=data.encode() if isinstance(data, str) else bytes(data),
            name=name,
            mime_type=mime_type or guess_mime_type(name, data),
            uri=uri,
            is_text=isinstance(data, str),
        )


class Link(Content):
    def __init__(self, uri: str, name: str = "", *, description: str = "", mime_type: str = ""):
        super().__init__("link", uri=uri, name=name, text=description, mime_type=mime_type)


@dataclasses.dataclass(frozen=True)
class Output:
    """JSON data and content together."""

    data: Any = None
    content: Sequence[Content] = ()
    meta: Mapping[str, Any] | None = None
    """For the calling program and not for its model. Over MCP it is `_meta`."""


def guess_mime_type(name: str, data: bytes | str) -> str:
    # Only the built-in table, so that the answer does not depend on the machine.
    known = mimetypes.types_map.get("." + name.rpartition(".")[2].lower())
    return known or ("text/plain" if isinstance(data, str) else "application/octet-stream")


def to_json(value: Any) -> str:
    """Serialise a value as a tool's result is.

    Numbers keep their digits. `Decimal`, NaN and the infinities become strings. Pydantic models,
    dataclasses, enums, sets, dates and UUIDs are understood.
    """
    if isinstance(value, RawJson):
        return value.text
    return json_text.dumps(value, convert=_convert, non_finite=_spell_out)


def from_json(text: str) -> Any:
    """Read JSON so that `to_json` writes each number with the same digits. Raises `ValueError`."""
    try:
        return json_text.loads(text)
    except RecursionError:
        raise json_text.JsonError("it is nested too deeply") from None


def split(value: Any) -> tuple[Any, list[Content]]:
    """A returned value as its data and its content."""
    if isinstance(value, Output):
        return value.data, list(value.content)
    if isinstance(value, Content):
        return None, [value]
    if isinstance(value, list | tuple) and value and all(isinstance(v, Content) for v in value):
        return None, list(value)
    return value, []


def _spell_out(number: float) -> str:
    return f'"{json.dumps(float(number))}"'


def _convert(value: Any) -> Any:
    if isinstance(value, RawJson):
        return json_text.loads(value.text)
    if isinstance(value, Content):
        raise json_text.JsonError(
            "content cannot be inside data; return Output(data, content=[...])"
        )
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, float):
        return float(value)
    if dataclasses.is_dataclass(value) and not hasattr(value, "__pydantic_serializer__"):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    try:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json", by_alias=True)
        return pydantic_core.to_jsonable_python(value, by_alias=True)
    except ValueError:
        remedy = "; return File(data, name)" if isinstance(value, bytes | bytearray) else ""
        kind = type(value).__name__
        raise json_text.JsonError(f"JSON cannot hold this {kind} value{remedy}") from None
