"""Tools for the tests of the provider adapters. Most return their arguments."""

import asyncio
import base64
from collections import defaultdict

from toolcrib_worker import Audio, File, Image, Link, Output, Text, ToolError, Toolkit

exported = Toolkit("exported")

NUMBER = {"type": "number"}
_barriers = defaultdict(lambda: asyncio.Barrier(3))
_gates = defaultdict(asyncio.Event)


def closed(*required, **properties):
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | {"required": list(required)}


def returning_its_arguments(name, schema):
    async def tool(**arguments):
        return arguments

    exported.tool(name=name, side_effects="none", input_schema=schema, description="Echo.")(tool)


returning_its_arguments(
    "odd_names", closed(**dict.fromkeys(("at<", "at>", "page[n]", "$top", "top"), NUMBER))
)
returning_its_arguments(
    "reserved_names",
    closed(**dict.fromkeys(("title", "type", "default", "schema", "self", "config"), NUMBER)),
)
for keyword in ("anyOf", "oneOf"):
    choice = [closed("id", id={"type": "integer"}), closed("email", email={"type": "string"})]
    returning_its_arguments(f"root_{keyword.lower()}", {keyword: choice})
returning_its_arguments(
    "root_allof",
    {"allOf": [{"properties": {"id": NUMBER}, "required": ["id"]}, {"not": {"required": ["x"]}}]},
)


@exported.tool(side_effects="none")
async def bare_list(xs: list) -> list:
    return xs


@exported.tool(side_effects="none")
async def no_arguments() -> None:
    pass


@exported.tool(side_effects="none")
async def defaulted(n: int = 5) -> int:
    """Return the number."""
    return n


@exported.tool(side_effects="none")
async def tagged(tags: dict[str, str]) -> dict[str, str]:
    return tags


@exported.tool(side_effects="none")
async def media(fail: bool = False) -> Output:
    content = [
        Text("A chart."),
        Image(base64.b64decode("iVBORw0KGgr/+/8="), "image/jpeg"),
        File(b"%PDF-1.7\xff", "report.pdf"),
        Audio(b"RIFF\0\0\0\0WAVE"),
        Link("urn:chart", "more"),
    ]
    if fail:
        raise ToolError("It went wrong.", content=content)
    return Output({"rows": 1}, content)


@exported.tool(side_effects="none")
async def meet_two_others(label: str, n: int) -> int:
    await _barriers[label].wait()
    return n


@exported.tool(side_effects="write", destructive=False)
async def never_ends(label: str) -> None:
    _gates[label].set()
    try:
        await asyncio.Event().wait()
    finally:
        _gates[f"{label} ended"].set()


@exported.tool(side_effects="none")
async def wait_for_label(label: str) -> None:
    await _gates[label].wait()


@exported.tool(side_effects="write")
async def shred(title: str) -> str:
    return f"Shredded {title}"
