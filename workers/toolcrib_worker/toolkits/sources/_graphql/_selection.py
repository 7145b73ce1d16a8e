"""A caller's own selection. What is sent is printed from the parsed form, never their text."""

from collections.abc import Collection
from functools import partial

from graphql import GraphQLSyntaxError, Lexer, Source, TokenKind, language, parse, print_ast

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.sources._graphql._schema import Member, Schema, Type
from toolcrib_worker.toolkits.sources._graphql._sdl import describe_syntax_error

MAX_SELECTION_CHARS = 20_000
MAX_SELECTION_DEPTH = 20

_OPENING = (TokenKind.BRACE_L, TokenKind.BRACKET_L)
_CLOSING = (TokenKind.BRACE_R, TokenKind.BRACKET_R)
_ONLY_FIELDS = "Give only fields, as in `id owner { name }`, with `... on Type { }` for fragments."


class _Refused(ToolError):
    def __init__(self, why: str) -> None:
        super().__init__(f"Invalid selection. {why}", code="INVALID_ARGUMENTS")


def checked_selection(schema: Schema, result: Type, text: str) -> str:
    """`text` within braces, if it reads from `result` and reaches no root field.

    Raises `ToolError`. Arguments and their values are for the server to judge.
    """
    try:
        braced = _scan(text)
        # The line break ends a comment.
        first, *others = parse(text if braced else f"{{{text}\n}}", no_location=True).definitions
    except GraphQLSyntaxError as error:
        raise _Refused(f"{describe_syntax_error(error)} {_ONLY_FIELDS}") from None
    if others or not isinstance(first, language.OperationDefinitionNode):
        raise _Refused(_ONLY_FIELDS)
    _check(schema, result, first.selection_set)
    return print_ast(first.selection_set)


def _scan(text: str) -> bool:
    """Whether it starts with a brace. The parser recurses, so depth is refused before it runs."""
    lexer, depth = Lexer(Source(text)), 0
    braced = lexer.lookahead().kind is TokenKind.BRACE_L
    while (kind := lexer.advance().kind) is not TokenKind.EOF:
        depth += (kind in _OPENING) - (kind in _CLOSING)
        if depth < 0:
            raise _Refused(f"It closes a bracket that it did not open. {_ONLY_FIELDS}")
        if depth - braced >= MAX_SELECTION_DEPTH:
            raise _Refused(f"It is more than {MAX_SELECTION_DEPTH} levels deep. Select less.")
        if kind is TokenKind.DOLLAR:
            raise _Refused("It cannot use variables. Write each value in place.")
    return braced


def _check(schema: Schema, of: Type, selections: language.SelectionSetNode | None) -> None:
    if not (selections and selections.selections):
        raise _Refused(f"Select fields of {of.name} within braces. {offer(schema, of)}")
    for node in selections.selections:
        if not isinstance(node, language.FieldNode | language.InlineFragmentNode):
            raise _Refused(_ONLY_FIELDS)
        if any(each.name.value not in ("include", "skip") for each in node.directives or ()):
            raise _Refused("It can use no directives but @include and @skip.")
        if isinstance(node, language.FieldNode):
            _check_field(schema, of, node)
            continue
        name = node.type_condition.name.value if node.type_condition else of.name
        if name not in schema.types or not schema.types[name].is_composite:
            raise _Refused(f'There is no type "{name[:100]}" with fields. {offer(schema, of)}')
        _check(schema, schema.types[name], node.selection_set)


def _check_field(schema: Schema, of: Type, node: language.FieldNode) -> None:
    name = node.name.value
    member = Member(name, "String") if name == "__typename" else of.members.get(name)
    if member is None:
        raise _Refused(f'{of.name} has no field "{name[:100]}". {offer(schema, of)}')
    if name != "__typename" and schema.is_root_field(of, member):
        raise _Refused(f"{of.name}.{name} is a root field. Call its own tool, if you have it.")
    result = schema.result_of(member)
    if result and result.is_composite:
        _check(schema, result, node.selection_set)
    elif node.selection_set:
        raise _Refused(f"{of.name}.{name} is a {member.type}, which has no fields to select.")


def offer(schema: Schema, of: Type, *, limit: int = 4000, but: Collection[str] = ()) -> str:
    """What can be selected, for a model that cannot see the schema. Shorter forms if it must."""
    members = [m for m in schema.selectable(of) if m.deprecation is None and m.name not in but]
    forms = (
        ", ".join(write(member) for member in members)
        for write in (_signature, partial(_signature, required_only=True))
    )
    names = ", ".join(member.name for member in members)
    fields = next((form for form in forms if len(form) <= limit), _cut(names, limit))
    cases = _cut(", ".join(name for name in of.options if name not in but), limit - len(fields))
    said = [f"{of.name} {'also ' if but else ''}has: {fields}."] if fields else []
    return " ".join([*said, f"For `... on`: {cases}."] if cases else said)


def _cut(names: str, limit: int) -> str:
    limit = max(limit, 200)
    return names if len(names) <= limit else names[:limit].rpartition(", ")[0] + " and more"


def _signature(member: Member, *, required_only: bool = False) -> str:
    shown = [a for a in member.arguments.values() if a.required or not required_only]
    arguments = ", ".join(f"{argument.name}: {argument.type}" for argument in shown)
    return f"{member.name}({arguments}): {member.type}".replace("()", "")
