"""Reading a script before it runs."""

import ast
from collections.abc import Iterator

from toolcrib_worker import ToolError

_STARTERS = {"asyncio.gather", "asyncio.create_task", "asyncio.sleep", "call_tool"}


def prepared(script: str) -> str:
    """With its last expression passed to `_plain`, on the same lines.

    Raises `ToolError` for a statement that drops a coroutine, whose writes would never be made.
    """
    try:
        tree = ast.parse(script)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return script  # Monty says what is wrong, or knows newer syntax than this Python.
    if dropped := next(_dropped_coroutines(tree), None):
        name, line = ast.unparse(dropped.func), dropped.lineno
        raise ToolError(
            f"The script has not run: at line {line}, {name} is never awaited. Add `await`."
        )
    if not (tree.body and isinstance(last := tree.body[-1], ast.Expr) and last.end_lineno):
        return script
    lines = script.encode().splitlines(keepends=True)  # Columns count bytes.
    for line, at, text in (
        (last.end_lineno - 1, last.end_col_offset, b"))"),
        (last.lineno - 1, last.col_offset, b"_plain(("),
    ):
        lines[line] = lines[line][:at] + text + lines[line][at:]
    return b"".join(lines).decode()


def _dropped_coroutines(tree: ast.Module) -> Iterator[ast.Call]:
    nodes = list(ast.walk(tree))
    names = _STARTERS | {node.name for node in nodes if isinstance(node, ast.AsyncFunctionDef)}
    for value in (node.value for node in nodes if isinstance(node, ast.Expr)):
        call = value.elt if isinstance(value, ast.ListComp) else value
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name | ast.Attribute):
            name = ast.unparse(call.func)
            if name in names:
                yield call
