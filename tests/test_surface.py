"""The public Python names, commands and flags are those in pins/surface.txt.

Annotations, and whatever comes from another package's base class, are left out: they differ between
versions of Python and of libraries. Run as a program, this module writes the list anew.
"""

import ast
import inspect
import re
from enum import EnumType
from importlib import import_module
from pathlib import Path
from typing import get_args, get_type_hints

import typer

from toolcrib._cli.app import build

PINNED = Path(__file__).parents[1] / "pins" / "surface.txt"
MODULES = ["toolcrib", "toolcrib.providers", "toolcrib_worker", "toolcrib_worker.testing"]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in map(import_module, MODULES)
    for name in module.__all__
}
NOT_MADE_BY_USERS = {
    *("Session", "AsyncSession", "ToolStream", "AsyncToolStream"),
    *("Context", "SetupContext", "RunningToolkit"),
}
PROTOCOLS = {f"__{name}__" for name in ("call", "enter", "aenter", "iter", "aiter")}


def is_ours(value):
    return inspect.isclass(value) and value.__module__.startswith("toolcrib")


def is_hidden(value):
    """Whether it is a class that users meet only through a public one, as `crib.tools` is."""
    return is_ours(value) and value not in PUBLIC.values()


def is_literal(value):
    if type(value) is tuple:
        return all(map(is_literal, value))
    return value is None or type(value) in (bool, int, float, str, bytes)


def signature(function):
    parameters = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.VAR_KEYWORD and (unpacked := get_args(each.annotation)):
            options = unpacked[0].__annotations__
            parameters += [inspect.Parameter(o, each.KEYWORD_ONLY, default=...) for o in options]
        elif each.name != "self" and not each.name.startswith("_"):
            shown = each.default is each.empty or is_literal(each.default)
            default = each.default if shown else ...
            parameters.append(each.replace(annotation=each.empty, default=default))
    text = str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")
    return f"{text} async" if inspect.iscoroutinefunction(function) else text


def attributes(cls):
    """What its methods set on `self`, each with its class if it is made on the spot."""
    found, names = {}, vars(inspect.getmodule(cls))
    for node in ast.walk(ast.parse(inspect.getsource(cls))):
        match node:
            case ast.Assign([ast.Attribute(ast.Name("self"), name)], ast.Call(ast.Name(made))):
                found[name] = names.get(made)
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                found.setdefault(name, None)
    return found


def members(path, cls):
    found = {}
    for base in reversed(cls.__mro__):
        if base is cls or is_hidden(base):
            found |= dict.fromkeys(inspect.get_annotations(base)) | attributes(base) | vars(base)
    for name, member in found.items():
        if name.startswith("_") and name not in PROTOCOLS:
            continue
        if isinstance(member, classmethod | staticmethod):
            member = getattr(cls, name)
        if inspect.isroutine(member) and callable(member):
            yield f"{path}.{name}{signature(member)}"
            continue
        yield f"{path}.{name}"
        if getter := getattr(member, "fget", None) or getattr(member, "func", None):
            member = inspect.get_annotations(getter).get("return")
        if is_hidden(member):
            yield from members(f"{path}.{name}", member)


def python_names():
    for path, value in PUBLIC.items():
        if not is_ours(value):
            yield path + (signature(value) if inspect.isfunction(value) else "")
            continue
        bases = [base for base in value.__mro__[1:] if is_ours(base)]
        has_own = any("__init__" in vars(cls) for cls in (value, *bases))
        shown = has_own and value.__name__ not in NOT_MADE_BY_USERS
        yield path + (signature(value.__init__) if shown else "")
        yield from (f"{path} is a {base.__name__}" for base in bases if not is_hidden(base))
        yield from members(path, value)


def commands(path, command):
    arguments = []
    for each in command.params:
        kind = get_type_hints(command.callback).get(each.name)
        value = "|".join(kind) if isinstance(kind, EnumType) else "VALUE"
        value += "..." * (each.multiple or each.nargs == -1)
        if each.param_type_name == "argument":
            arguments.append(value if each.required else f"[{value}]")
            continue
        for flag in each.opts + each.secondary_opts:
            yield f"{path} {flag}" + f" {value}" * (not each.is_flag) + " required" * each.required
    yield " ".join([path, *arguments])
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{path} {name}", inner)


def surface():
    return {*python_names(), *commands("toolcrib", typer.main.get_command(build()))}


def test_the_public_surface_is_the_pinned_one():
    pinned, found = set(PINNED.read_text("utf-8").splitlines()), surface()
    changes = [f"{'+' if line in found else '-'} {line}" for line in sorted(pinned ^ found)]
    assert not changes, "\n".join(
        [
            "The public surface has changed:",
            *changes,
            "Users rely on each - line: bring it back, unless a + line only adds an option to it.",
            "To accept additions, which are then kept for good: python -m tests.test_surface",
        ]
    )


def test_the_two_clients_have_the_same_methods_and_arguments():
    lines = set(python_names())
    blocking = {
        line for line in lines if re.match(r"toolcrib\.(Client|Session|ToolStream)\b", line)
    }
    awaited = {line for line in lines if line.startswith("toolcrib.Async")}
    assert {re.sub(r"Async| async$|(?<=\.__)a", "", line) for line in awaited} == blocking


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(surface())), "utf-8")
