"""Importing a plugin and finding its toolkits."""

import importlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from toolcrib._protocol.wire import encode_toolkit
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
    names = [*toolkits, *(k.spec.alias for k in toolkits.values() if k.spec.alias != k.name)]
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise PluginError(f'Two of its toolkits answer to "{twice[0]}". Change one\'s alias.')
    if not toolkits:
        raise PluginError(
            "It declares no toolkit. Assign a `Toolkit(...)` to a name at the top of "
            f"{order.path or order.module}."
        )
    return toolkits


def describe(toolkits: dict[str, Toolkit]) -> worker_pb2.Plugin:
    return worker_pb2.Plugin(
        toolkits=[
            worker_pb2.PluginToolkit(
                definition=encode_toolkit(kit.spec),
                per_user=kit._per_user,
                providers=[worker_pb2.ProviderUse(name=n, scopes=s) for n, s in kit._oauth.items()],
            )
            for kit in toolkits.values()
        ]
    )


def describe_failure(error: BaseException, order: Order) -> worker_pb2.Plugin:
    if isinstance(error, PluginError):
        return worker_pb2.Plugin(error=sendable(str(error)))
    cause = describe_exception(error).rstrip(".")
    remedy = "Install what it needs." if isinstance(error, ImportError) else "Fix the plugin."
    if isinstance(error, ModuleNotFoundError) and order.path:
        remedy += " A one-file plugin cannot import the files beside it; a package can."
    message = f"Importing it failed: {cause}{_place(error, order)}. {remedy}"
    return worker_pb2.Plugin(error=sendable(message))


def _place(error: BaseException, order: Order) -> str:
    """The last line of the plugin's own that ran, which says more than a library's."""
    if isinstance(error, SyntaxError):
        return ""  # Its message has the place.
    package = _module_name(Path(order.path)) if order.path else order.module.partition(".")[0]
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if f"{frame.f_globals.get('__name__')}.".startswith(f"{package}."):
            return f" ({frame.f_code.co_filename}, line {line})"
    return ""


def _module_name(path: Path) -> str:
    # Prefixed, so that a plugin called `json.py` does not hide the real module.
    return f"toolcrib_plugin_{path.stem}"


def _run_file(path: Path) -> ModuleType:
    # Compiled afresh, since cached bytecode misses an edit made within the same second.
    module = ModuleType(_module_name(path))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
