"""Importing a plugin and finding its toolkits."""

import importlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from toolcrib._wire import encode_toolkit
from toolcrib.v1 import worker_pb2
from toolcrib_worker._runtime.orders import Order
from toolcrib_worker._sdk.errors import PluginError
from toolcrib_worker._sdk.invoke import describe_exception, sendable
from toolcrib_worker._sdk.toolkit import Toolkit


def load(order: Order) -> dict[str, Toolkit]:
    """The toolkits at the top level of the plugin's module, by name."""
    module = _run_file(Path(order.path)) if order.path else importlib.import_module(order.module)
    toolkits: dict[str, Toolkit] = {}
    for value in vars(module).values():
        if isinstance(value, Toolkit) and toolkits.setdefault(value.name, value) is not value:
            raise PluginError(f'It has two toolkits called "{value.name}". Rename one.')
    if not toolkits:
        raise PluginError(
            "It declares no toolkit. Assign a `Toolkit(...)` to a name at the top of "
            f"{order.path or order.module}."
        )
    return toolkits


def describe(toolkits: dict[str, Toolkit]) -> worker_pb2.Plugin:
    return worker_pb2.Plugin(
        toolkits=[
            worker_pb2.PluginToolkit(definition=encode_toolkit(kit.spec), per_user=kit._per_user)
            for kit in toolkits.values()
        ]
    )


def describe_failure(error: BaseException) -> worker_pb2.Plugin:
    if isinstance(error, PluginError):
        return worker_pb2.Plugin(error=sendable(str(error)))
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = "" if isinstance(error, SyntaxError) else f" ({place.filename}, line {place.lineno})"
    remedy = "Install what it needs." if isinstance(error, ImportError) else "Fix the plugin."
    cause = describe_exception(error).rstrip(".")
    return worker_pb2.Plugin(error=sendable(f"Importing it failed: {cause}{where}. {remedy}"))


def _run_file(path: Path) -> ModuleType:
    # Prefixed, so that a plugin called `json.py` does not hide the real module. Compiled afresh,
    # since cached bytecode misses an edit made within the same second.
    module = ModuleType(f"toolcrib_plugin_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
