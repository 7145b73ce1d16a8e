"""The toolkit and its tools. A model reads the docstrings on every request, so they are short."""

from collections.abc import Iterator
from contextlib import closing
from typing import Annotated, Any

from pydantic import Field

from toolcrib_worker import ConfigError, Output, SetupContext, TextEncoding, Toolkit
from toolcrib_worker.toolkits.files import _changes, _diff, _outputs, _reading
from toolcrib_worker.toolkits.files._errors import invalid
from toolcrib_worker.toolkits.files._glob import Glob
from toolcrib_worker.toolkits.files._listing import list_entries
from toolcrib_worker.toolkits.files._page import Page
from toolcrib_worker.toolkits.files._reading import RAW, Ctx
from toolcrib_worker.toolkits.files._root import Root
from toolcrib_worker.toolkits.files._search import Pattern, Search
from toolcrib_worker.toolkits.files._settings import FilesConfig

PathText = Annotated[str, Field(max_length=4096)]
GlobText = Annotated[str, Field(max_length=500)]
Limit = Annotated[int, Field(ge=1, le=1000)]
Positive = Annotated[int, Field(ge=1)]

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#b7791f" '
    'stroke-width="1.6" stroke-linejoin="round"><path d="M3 5h7l2 3h9v11H3z"/></svg>'
)

files = Toolkit(
    "files",
    description="List, read, search, write and delete the files in one folder.",
    config=FilesConfig,
    category="storage",
    tags=["files", "storage", "search"],
    icon_svg=_ICON,
)


@files.lifespan
def open_root(setup: SetupContext[FilesConfig]) -> Iterator[Root]:
    try:
        root = Root(setup.config.root, setup.config.unhide, setup.config.skip_folders)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        message = f"The root cannot be opened: {cause}. Name a folder that exists on the server."
        raise ConfigError(message, field="root") from None
    with closing(root):
        yield root


def _writable(config: FilesConfig) -> bool:
    return not config.read_only


@files.tool(side_effects="read", name="list", title="List files", output_schema=_outputs.LIST)
def list_files(
    ctx: Ctx,
    path: PathText = ".",
    glob: GlobText = "",
    recursive: bool = False,
    limit: Limit = 200,
    cursor: str | None = None,
) -> dict[str, Any]:
    """List a folder, or find files by name. Paths are relative to the root, ".". Returns `entries`
    and, if there may be more, `next_cursor`.

    Args:
        glob: Such as *.md or src/**/*.{js,ts}.
        cursor: The last call's next_cursor.
    """
    wanted, page = Glob(glob, recursive=recursive), Page(ctx, limit, cursor)
    with ctx.state.find(path, loosely=True) as top:
        return list_entries(top, wanted, ctx.config.skip_folders, page)


@files.tool(side_effects="read", title="Read a file", output_schema=_outputs.READ)
def read(
    ctx: Ctx,
    path: PathText,
    start_line: int = 1,
    max_lines: Positive = 2000,
    start_column: Positive = 1,
    encoding: str | None = None,
) -> Output:
    """Read a file. Returns `text` and, if there is more, `next`: the arguments that continue. An
    image or other binary file comes as content.

    Args:
        start_line: From 1. -20 reads the last 20 lines.
        encoding: Detected if left out.
    """
    wanted = _reading.Range(start_line or 1, start_column, max_lines)
    with ctx.state.find(path, loosely=True) as place:
        return _reading.read(ctx, place, wanted, _codec(encoding))


@files.tool(side_effects="read", title="Stream a file", output_schema=_outputs.CHUNK)
def stream(ctx: Ctx, path: PathText, encoding: str | None = None) -> Iterator[dict[str, Any]]:
    """Stream a whole file of any size. Use it to export; to look at a file, use read. Returns
    chunks, each with `text`, or `base64` if the file is binary.

    Args:
        encoding: Detected if left out. "base64" gives the exact bytes.
    """
    with ctx.state.find(path, loosely=True) as place:
        yield from _reading.stream(ctx, place, _codec(encoding))


@files.tool(side_effects="read", title="Search in files", output_schema=_outputs.SEARCH)
def search(
    ctx: Ctx,
    pattern: Annotated[str, Field(min_length=1, max_length=1000)],
    path: PathText = ".",
    glob: GlobText = "",
    regex: bool = False,
    ignore_case: bool = False,
    context: Annotated[int, Field(ge=0, le=10)] = 0,
    names_only: bool = False,
    limit: Limit = 100,
    cursor: str | None = None,
) -> dict[str, Any]:
    """Find lines that contain some text, in a file or everywhere below a folder. Returns `matches`
    and, if there may be more, `next_cursor`.

    Args:
        pattern: Plain text, or with regex an RE2 expression.
        glob: Only these files, such as *.py.
        context: Lines to show before and after.
        names_only: Give each matching file's path, once.
        cursor: The last call's next_cursor.
    """
    wanted = Pattern(pattern, regex=regex, ignore_case=ignore_case)
    finder = Search(ctx, wanted, Page(ctx, limit, cursor), context, names_only)
    with ctx.state.find(path, loosely=True) as top:
        return finder.run(top, Glob(glob, recursive=True))


@files.tool(
    side_effects="write", title="Write a file", when=_writable, output_schema=_outputs.WRITE
)
def write(
    ctx: Ctx,
    path: PathText,
    content: str,
    mode: _changes.Mode = "create",
    encoding: str | None = None,
) -> dict[str, Any]:
    """Write a file, making its folders if needed.

    Args:
        mode: create fails if the file exists; overwrite replaces all of it.
        encoding: By default the file's own, or utf-8. "base64" if content is binary.
    """
    return _changes.write(ctx, path, content, mode, _codec(encoding))


@write.preview
def _show_diff(
    ctx: Ctx, path: str, content: str, mode: _changes.Mode = "create", encoding: str | None = None
) -> dict[str, Any]:
    return _diff.preview(ctx, path, content, mode, _codec(encoding))


@files.tool(side_effects="write", title="Delete", when=_writable, output_schema=_outputs.DELETE)
def delete(ctx: Ctx, path: PathText, recursive: bool = False) -> dict[str, Any]:
    """Delete a file, a link or an empty folder. It cannot be undone.

    Args:
        recursive: Delete a folder with all that it holds.
    """
    return _changes.delete(ctx, path, recursive=recursive)


def _codec(encoding: str | None) -> str | None:
    if not encoding:
        return None
    if encoding.lower() == RAW:
        return RAW
    try:
        TextEncoding.named(encoding)
    except ValueError as error:
        raise invalid(f"{error}.") from None
    return encoding
