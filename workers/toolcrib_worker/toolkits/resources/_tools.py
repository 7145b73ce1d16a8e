"""The toolkit and its tools. A model reads the docstrings on every request, so they are short."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from toolcrib_worker import Audio, Context, File, Image, Output, ToolError, Toolkit

Name = Annotated[str, Field(min_length=1, max_length=512)]
Prefix = Annotated[str, Field(max_length=512)]
PageSize = Annotated[int, Field(ge=1, le=500)]

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#2f855a" '
    'stroke-width="1.6" stroke-linejoin="round"><path d="M3 5h7l2 2 2-2h7v13h-7l-2 2-2-2H3z'
    'M12 7v13"/></svg>'
)

_TEXT = {"type": "string"}
_COUNT = {"type": "integer"}
_ABOUT = {"description": _TEXT, "metadata": {"type": "object"}}
_RESOURCE = {"name": _TEXT, "mime_type": _TEXT, "size": _COUNT}
_PROMPT = {"name": _TEXT, "slots": {"type": "array", "items": _TEXT}}

resources = Toolkit(
    "resources",
    description="Search and read reference documents, and fill in prompt templates.",
    category="knowledge",
    tags=["resources", "prompts", "search"],
    icon_svg=_ICON,
)


def _object(required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _array(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": _object(fields, **_ABOUT)}


def _page_schema(key: str, fields: dict[str, Any]) -> dict[str, Any]:
    return _object({key: _array(fields), "next_cursor": {"type": ["string", "null"]}})


def _shown(item: object, *fields: str) -> dict[str, Any]:
    """An empty description or metadata is left out, since it would only cost a model tokens."""
    given = [name for name in _ABOUT if getattr(item, name)]
    return {name: getattr(item, name) for name in (*fields, *given)}


def _page(key: str, found: Sequence[Any], limit: int, fields: dict[str, Any]) -> dict[str, Any]:
    cursor = found[limit - 1].name if len(found) > limit else None
    return {key: [_shown(each, *fields) for each in found[:limit]], "next_cursor": cursor}


@resources.tool(
    side_effects="read",
    name="list",
    title="List resources",
    output_schema=_page_schema("resources", _RESOURCE),
)
async def list_resources(
    ctx: Context, prefix: Prefix = "", limit: PageSize = 100, cursor: Prefix | None = None
) -> dict[str, Any]:
    """List reference documents by name. To find one by its subject, search instead.

    Args:
        prefix: Only names that start with this.
        cursor: The previous page's next_cursor.
    """
    found = await ctx.resources.list(prefix, after=cursor or "", limit=limit + 1)
    return _page("resources", found, limit, _RESOURCE)


@resources.tool(
    side_effects="read",
    title="Read a resource",
    output_schema=_object(
        _RESOURCE, **_ABOUT, text=_TEXT, next_offset={"type": ["integer", "null"]}
    ),
)
async def get(
    ctx: Context,
    name: Name,
    offset: Annotated[int, Field(ge=0)] = 0,
    limit: Annotated[int, Field(ge=1, le=1_000_000)] = 40_000,
) -> Output:
    """Read a reference document by its exact name. A long text comes in parts.

    Args:
        offset: The previous part's next_offset.
        limit: The most characters to return.
    """
    found = await ctx.resources.get(name)
    about, content = _shown(found, *_RESOURCE), found.content
    if isinstance(content, bytes):
        if found.mime_type.startswith("image/"):
            return Output(about, [Image(content, found.mime_type)])
        if found.mime_type.startswith("audio/"):
            return Output(about, [Audio(content, found.mime_type)])
        return Output(about, [File(content, found.name, found.mime_type)])
    if offset > len(content):
        message = f"offset is past the end: the text has {len(content)} characters."
        raise ToolError(message, code="INVALID_ARGUMENTS")
    end = offset + limit
    more = end if end < len(content) else None
    return Output(about | {"text": content[offset:end], "next_offset": more})


@resources.tool(
    side_effects="read",
    title="Search resources",
    output_schema=_object({"matches": _array(_RESOURCE | {"excerpt": _TEXT})}),
)
async def search(
    ctx: Context,
    query: Annotated[str, Field(min_length=1, max_length=4000)],
    prefix: Prefix = "",
    limit: Annotated[int, Field(ge=1, le=100)] = 10,
) -> dict[str, Any]:
    """Find reference documents by words in their name, metadata and text, best first.

    Args:
        query: A few plain words.
        prefix: Only names that start with this.
    """
    found = await ctx.resources.search(query, prefix=prefix, limit=limit)
    return {"matches": [_shown(each, *_RESOURCE, "excerpt") for each in found]}


@resources.tool(
    side_effects="read",
    name="prompts.list",
    title="List prompts",
    output_schema=_page_schema("prompts", _PROMPT),
)
async def list_prompts(
    ctx: Context, prefix: Prefix = "", limit: PageSize = 100, cursor: Prefix | None = None
) -> dict[str, Any]:
    """List prompt templates, each with the slots that it needs values for.

    Args:
        prefix: Only names that start with this.
        cursor: The previous page's next_cursor.
    """
    found = await ctx.prompts.list(prefix, after=cursor or "", limit=limit + 1)
    return _page("prompts", found, limit, _PROMPT)


@resources.tool(
    side_effects="read",
    name="prompts.get",
    title="Read a prompt",
    output_schema=_object(_PROMPT | {"template": _TEXT}, **_ABOUT),
)
async def get_prompt(ctx: Context, name: Name) -> dict[str, Any]:
    """Read a prompt template with its slots left unfilled."""
    return _shown(await ctx.prompts.get(name), *_PROMPT, "template")


@resources.tool(
    side_effects="read",
    name="prompts.render",
    title="Render a prompt",
    output_schema=_object({"text": _TEXT}),
)
async def render_prompt(
    ctx: Context, name: Name, values: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Fill a prompt template's slots and return the text.

    Args:
        values: A value for each slot, by its name.
    """
    return {"text": await ctx.prompts.render(name, values)}
