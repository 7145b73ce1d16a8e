"""Writes the generated parts of docs/reference. `make reference` runs it.

A page asks for a part with `<!-- generated: NAME [ARGUMENT] -->` and `<!-- end -->` on lines of
their own. NAME is a key of `PARTS`. Whatever lies outside the two lines is left alone.
"""

import ast
import inspect
import json
import re
import textwrap
import typing
from enum import EnumType
from itertools import pairwise
from pathlib import Path

import typer
from pydantic import BaseModel

import toolcrib
from toolcrib._cli.app import build
from toolcrib_server.settings.model import Settings
from toolcrib_worker._settings.built_in import BuiltInToolkits

PAGES = sorted((Path(__file__).parents[2] / "docs" / "reference").glob("*.md"))
PART = re.compile(r"^(<!-- generated: (.+?) -->\n).*?^(?=<!-- end -->$)", re.MULTILINE | re.DOTALL)

ERROR_CODES = {
    "TOOL_ERROR": "The tool ran and failed.",
    "UNKNOWN_TOOL": "No tool in view has this name. The message suggests the nearest.",
    "AMBIGUOUS_TOOL": "Several have. Use a full path.",
    "NOT_CONFIGURED": "Its toolkit needs settings, or no longer accepts the saved ones.",
    "INVALID_ARGUMENTS": "The arguments are not JSON, or do not match the schema.",
    "INVALID_OUTPUT": "The tool's output does not match its own schema.",
    "DENIED": "The role does not allow the tool, the host or the provider.",
    "APPROVAL_REQUIRED": "Somebody must approve the call. `approval_id` names the request.",
    "APPROVAL_DENIED": "They refused.",
    "NOT_CONNECTED": "The caller has not connected a provider that the tool needs.",
    "RATE_LIMITED": "The role's `rate_limit` is spent. The message says when to try again.",
    "OVERLOADED": "A queue or a budget is full, or the audit log cannot be written.",
    "TOO_LARGE": "The arguments or the result are past the size limit.",
    "TIMEOUT": "The call's time ran out.",
    "CANCELLED": "The call was stopped.",
    "WORKER_CRASHED": "The worker died during the call. The next call starts another.",
    "WORKER_UNAVAILABLE": "No worker could be started. The message has the cause.",
    "REPLAY_MISS": "The recording has no such call.",
}
# Any other reason is also its status's name.
STATUSES = {
    "BAD_KEY": "UNAUTHENTICATED",
    "SESSION_EXPIRED": "NOT_FOUND",
    "INVALID_REQUEST": "INVALID_ARGUMENT",
    "LIMIT_REACHED": "RESOURCE_EXHAUSTED",
}
COMMON_OPTIONS = ("--url", "--data-dir", "--json")


def table(header, rows):
    def line(cells):
        return "| " + " | ".join(one_line(cell).replace("|", r"\|") for cell in cells) + " |\n"

    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))


def one_line(text):
    return " ".join(text.split())


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def setting_row(name, schema, meaning, required):
    if not meaning:
        raise ValueError(f"The setting {name} needs a docstring or a description.")
    options = [schema, *schema.get("anyOf", ())]
    merged = {key: value for option in options for key, value in option.items()}
    notes = [meaning]
    if "enum" in merged:
        values = (each if each[:1].isalnum() else json.dumps(each) for each in merged["enum"])
        notes.append(f"One of {code(values)}.")
    if "maximum" in merged:
        notes.append(f"Up to {merged['maximum']:,}.")
    if "maxItems" in merged:
        notes.append(f"Up to {merged['maxItems']:,} items.")
    if merged.get("writeOnly"):
        notes.append("A secret.")
    if merged.get("x-operator-only") or merged.get("items", {}).get("x-operator-only"):
        notes.append("For the operator and admins.")
    if "x-aliases" in merged:
        notes.append(f"Also called {code(merged['x-aliases'])}.")
    return f"`{name}`", "required" if required else default_of(schema), " ".join(notes)


def default_of(schema):
    value = schema.get("default")
    if value in (None, "", []) or isinstance(value, dict):
        return ""
    return f"`{value if isinstance(value, str) and value.strip() else json.dumps(value)}`"


def docstrings(model):
    """The string under each field, which Python does not keep."""
    found = {}
    for base in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        for field, after in pairwise(
            ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body
        ):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = after.value.value
    return found


def model_in(hint):
    if typing.get_origin(hint) is None:
        return hint if inspect.isclass(hint) and issubclass(hint, BaseModel) else None
    return next(filter(None, map(model_in, typing.get_args(hint))), None)


def settings(model=Settings, prefix=""):
    """A table of a model's keys, then a section for each model that it holds."""
    schema, meanings = model.model_json_schema()["properties"], docstrings(model)
    rows, sections = [], {}
    for name, field in model.model_fields.items():
        meaning = field.description or meanings.get(name)
        rows.append(setting_row(name, schema[name], meaning, field.is_required()))
        if inner := model_in(field.annotation):
            sections.setdefault(inner, []).append(prefix + name)
    text = table(["Key", "Default", "Meaning"], rows)
    for inner, names in sections.items():
        hint = model.model_fields[names[0].removeprefix(prefix)].annotation
        entry = "An entry of " if typing.get_origin(hint) in (list, dict) else ""
        text += f"\n## {entry}{code(names)}\n\n{settings(inner, f'{names[0]}.')}"
    return text


def built_in_toolkits():
    return {spec.name: spec for spec in BuiltInToolkits().definitions}


def schema_rows(schema, definitions, prefix=""):
    for name, member in schema.get("properties", {}).items():
        if "$ref" in member:
            inner = definitions[member["$ref"].rpartition("/")[2]]
            yield from schema_rows(inner, definitions, f"{prefix}{name}.")
        else:
            required = name in schema.get("required", ())
            yield setting_row(prefix + name, member, member.get("description"), required)


def toolkit_rows(name):
    schema = built_in_toolkits()[name].schema
    return list(schema_rows(schema, schema.get("$defs", {})))


def shared_rows(category):
    kinds = [name for name, spec in built_in_toolkits().items() if spec.category == category]
    first, *others = map(toolkit_rows, kinds)
    return [row for row in first if all(row in rows for rows in others)]


def shared_settings(category):
    return table(["Setting", "Default", "Meaning"], shared_rows(category))


def toolkit(name):
    """Its settings and its tools, less those that all of its kind have."""
    spec, text = built_in_toolkits()[name], []
    shared = shared_rows(spec.category) if spec.category in ("source", "database") else []
    if rows := [row for row in toolkit_rows(name) if row not in shared]:
        text.append("## Settings\n\n" + table(["Setting", "Default", "Meaning"], rows))
    if spec.tools and not shared:
        text.append("## Tools\n\n" + tools(name))
    return "\n".join(text)


def tools(name):
    header = ["Tool", "Side effects", "Does", "Arguments", "Returns"]
    return table(header, map(tool_row, built_in_toolkits()[name].tools))


def tool_row(tool):
    return (
        f"`{tool.name}`",
        str(tool.side_effects),
        re.split(r"(?<=\.)\s", tool.description)[0],
        code(parameter.name for parameter in tool.input_parameters),
        code(parameter.name for parameter in tool.output_parameters),
    )


def commands(command=None, path="toolcrib"):
    command = command or typer.main.get_command(build())
    usage, rows, common = [path], [], []
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            name = placeholder(command, parameter)
            usage.append(name if parameter.required or "[" in name else f"[{name}]")
            rows.append((f"`{name}`", parameter.help or ""))
        elif parameter.opts[0] in COMMON_OPTIONS:
            common.append(parameter.opts[0])
        elif not parameter.hidden:
            rows.append(option_row(command, parameter))
    text = [f"## {path}\n", f"{command.help.strip()}\n"]
    if len(usage) > 1:
        text.append(f"    {' '.join(usage)}\n")
    if rows:
        text.append(table(["Argument", "Meaning"], rows))
    if common:
        text.append(f"It takes {code(common)}.\n")
    inner = getattr(command, "commands", {}).items()
    text += [commands(each, f"{path} {name}") for name, each in sorted(inner) if not each.hidden]
    return "\n".join(text)


def placeholder(command, parameter):
    hint = typing.get_type_hints(command.callback)[parameter.name]
    choices = "|".join(each.value for each in hint) if isinstance(hint, EnumType) else ""
    return parameter.metavar or choices or parameter.opts[0].lstrip("-").upper()


def option_row(command, option):
    names, meaning = ", ".join([*option.opts, *option.secondary_opts]), option.help or ""
    if not option.is_flag:
        names += f" {placeholder(command, option)}"
        if option.required:
            meaning += " Required."
        elif option.default:
            meaning += f" Default: {option.default}."
    return f"`{names}`", meaning


def error_codes():
    rows = [(f"`{each}`", ERROR_CODES[each]) for each in toolcrib.ErrorCode]
    return table(["Code", "Meaning"], rows)


def reasons():
    exported = (getattr(toolcrib, name) for name in toolcrib.__all__)
    errors = [e for e in exported if inspect.isclass(e) and issubclass(e, toolcrib.ToolcribError)]
    rows = [
        (f"`{e.reason}`", f"`{STATUSES.get(e.reason, e.reason)}`", f"`{e.__name__}`", e.__doc__)
        for e in errors
        if "reason" in vars(e)
    ]
    return table(["Reason", "gRPC status", "Exception", "Meaning"], rows)


PARTS = {
    "settings": settings,
    "toolkit": toolkit,
    "shared-settings": shared_settings,
    "tools": tools,
    "commands": commands,
    "error-codes": error_codes,
    "reasons": reasons,
}


def regenerated(text):
    def fill(found):
        name, *arguments = found[2].split()
        return f"{found[1]}\n{PARTS[name](*arguments)}\n"

    return PART.sub(fill, text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(regenerated(page.read_text("utf-8")), "utf-8")
