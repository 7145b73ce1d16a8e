"""Short ways to lay files out, and to call the toolkit in this process."""

from contextlib import asynccontextmanager

from toolcrib_worker.testing import running
from toolcrib_worker.toolkits.files import files


class Tools:
    def __init__(self, toolkit):
        self.call = toolkit.call
        self.names = [tool.name for tool in toolkit.tools]

    async def data(self, tool, **arguments):
        return (await self.call(tool, arguments)).raise_for_error().data

    async def failure(self, tool, **arguments):
        result = await self.call(tool, arguments)
        assert not result.success, result.data_json[:500]
        return result

    async def text(self, path, **arguments):
        return (await self.data("read", path=path, **arguments))["text"]

    async def pages(self, tool, **arguments):
        pages = [await self.data(tool, **arguments)]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(await self.data(tool, cursor=cursor, **arguments))
        return [page["entries" if tool == "list" else "matches"] for page in pages]

    async def paths(self, tool="list", **arguments):
        return [item["path"] for page in await self.pages(tool, **arguments) for item in page]


@asynccontextmanager
async def configured(root, *, trusted=True, **settings):
    async with running(files, {"root": str(root)} | settings, trusted=trusted) as toolkit:
        yield Tools(toolkit)


def lay_out(root, contents):
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def snapshot(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}
