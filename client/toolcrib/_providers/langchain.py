"""LangChain's tools."""

from typing import Any

from langchain_core.tools import BaseTool, ToolException
from pydantic import PrivateAttr

from toolcrib._providers.answers import IMAGES, Answer, Attachment
from toolcrib._providers.frameworks import Caller
from toolcrib._providers.table import Export


class ToolcribTool(BaseTool):
    """Not a `StructuredTool`, which keeps arguments called `config` or `run_manager` for itself."""

    _caller: Caller = PrivateAttr()

    def _run(self, /, **arguments: Any) -> Any:
        return _content(self._caller.call(self.name, arguments))

    async def _arun(self, /, **arguments: Any) -> Any:
        return _content(await self._caller.call_async(self.name, arguments))


def tool(caller: Caller, export: Export) -> BaseTool:
    made = ToolcribTool(
        name=export.name,
        description=export.description,
        args_schema=export.schema,
        handle_tool_error=True,
        metadata={"toolcrib_path": export.path},
    )
    made._caller = caller
    return made


def _content(answer: Answer) -> str | list[dict[str, Any]]:
    if answer.failed:
        raise ToolException(answer.text)
    if not answer.attachments:
        return answer.text
    return [{"type": "text", "text": answer.text}, *map(_block, answer.attachments)]


def _block(file: Attachment) -> dict[str, Any]:
    block: dict[str, Any] = {"base64": file.base64, "mime_type": file.mime_type}
    if file.mime_type in IMAGES:
        return {"type": "image", **block}
    return {"type": "file", **block, "extras": {"filename": file.name}}
