"""A result cut to what a model should read, with its rows as a table.

What is kept is exact. Lists lose items from their end, and a cut falls neither inside a row nor
inside a number.
"""

import re
from collections.abc import Sequence
from typing import Any, Final, NamedTuple

from toolcrib._formats import json_text

MAX_RESULT_CHARS: Final = 40_000

_MAX_NOTES = 10
_LONGEST_NOTE = 500
_MAX_NAMED_CUTS = 3
_TRIES = 5
_ADVICE = (
    "To get the rest, ask for less at a time: a filter, fewer columns, or a limit and an offset. "
    "A cursor or an offset here would skip what was cut. Do not repeat a write for it."
)
_NOTE_CHARS = 500
_END_OF_NUMBER = re.compile(r"(?<![-+.0-9eE])[-+.0-9eE]{1,400}\Z")
_FEW_MEMBERS = 12
_SHORTEST_CUT = 200
"""Of many members, some are left out rather than all cut to less."""


class Excerpt(NamedTuple):
    data_json: str
    """In the shape that the tool gave it."""
    data_text: str
    """The same for reading: rows as a table, and a string without its quotes."""
    texts: list[str]
    note: str = ""
    """What was cut, and how to get it."""


def excerpt(data_json: str, texts: Sequence[str], max_chars: int, *, twice: bool) -> Excerpt:
    """Hold JSON and texts to about `max_chars`. With `twice`, both forms of the data count."""
    sizes = [len(text) for text in texts]
    plain = not data_json.startswith('"') and '"rows"' not in data_json
    if plain and len(data_json) * (1 + twice) + sum(sizes) <= max_chars:
        return Excerpt(data_json, data_json, list(texts))
    value = _read(data_json)

    whole = Excerpt(data_json, _for_reading(value, data_json), list(texts))
    size = len(whole.data_text) + twice * len(data_json)
    if size + sum(sizes) <= max_chars:
        return whole
    budget = max(max_chars - _NOTE_CHARS, max_chars // 2)
    room, *rooms = _shares([size, *sizes], budget)

    best, cuts = (whole, []) if size <= room else _fitted(value, room, twice)
    kept = [_cut_text(text, share, "", cuts) for text, share in zip(texts, rooms, strict=True)]
    shown = "; ".join(cuts[:_MAX_NAMED_CUTS]) + "; and so on" * (len(cuts) > _MAX_NAMED_CUTS)
    note = f"Cut to fit {max_chars:,} characters. Shown: {shown}. {_ADVICE}" if cuts else ""
    return best._replace(texts=kept, note=note)


def few_notes(notes: Sequence[str]) -> list[str]:
    """Warnings and the like, which stand beside an excerpt."""
    more = len(notes) - _MAX_NOTES
    kept = [note[:_LONGEST_NOTE] for note in notes[:_MAX_NOTES]]
    return [*kept, f"{more} more such notes are left out."] if more > 0 else kept


def _read(data_json: str) -> Any:
    """What could not be written again, such as half of a surrogate pair, is taken as text."""
    try:
        return json_text.parse(data_json) if data_json else None
    except json_text.JsonError:
        return data_json


def _shares(sizes: Sequence[int], room: int) -> list[int]:
    """The small get all that they need, and the large share the rest."""
    shares = list(sizes)
    for done, at in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[at] = min(sizes[at], max(0, room) // (len(sizes) - done))
        room -= shares[at]
    return shares


def _fitted(value: Any, room: int, twice: bool) -> tuple[Excerpt, list[str]]:
    """The longest start of a value that fits. Tables and escapes change its size, so it tries."""
    best, best_size = (Excerpt("", "", []), ["none of the data"]), 0
    wanted = room // (1 + twice)
    for _ in range(_TRIES):
        cuts = list[str]()
        text = json_text.dumps(cut := _cut(value, wanted, "", cuts))
        found = Excerpt(text, _for_reading(cut, text), [])
        if best_size < (size := len(found.data_text) + twice * len(text)) <= room:
            best, best_size = (found, cuts), size
        wanted = int(wanted * 0.99 * room / size)
    return best


def _cut(value: Any, room: int, name: str, cuts: list[str]) -> Any:
    """The start of a value. `cuts` gets a phrase for each place where something is left out."""
    where = f" of `{name[:50]}`" if name else ""
    if isinstance(value, str):
        return _cut_text(value, room, where, cuts)
    if isinstance(value, list):
        items = _first_items(value, room, name, cuts)
        if len(items) < len(value):
            unit = "rows" if name == "rows" else f"items{where}"
            cuts.append(f"the first {len(items):,} of {len(value):,} {unit}")
        return items
    if isinstance(value, dict):
        members = _first_members(value, room, cuts)
        if len(members) < len(value):
            cuts.append(f"the first {len(members):,} of {len(value):,} members{where}")
        return members | {
            key: v for key, v in _corrections(members, value).items() if key in members
        }
    return value


def _cut_text(text: str, room: int, where: str, cuts: list[str]) -> str:
    if len(text) <= room:
        return text
    kept = text[: max(0, room)]
    if (line_end := kept.rfind("\n") + 1) > len(kept) // 2:
        kept = kept[:line_end]
    elif _END_OF_NUMBER.match(text[len(kept)]):  # Half of a number would read as another number.
        kept = _END_OF_NUMBER.sub("", kept)
    cuts.append(f"the first {len(kept):,} of {len(text):,} characters{where}")
    return kept


def _first_items(items: list[Any], room: int, name: str, cuts: list[str]) -> list[Any]:
    for count, item in enumerate(items):
        if (size := len(json_text.dumps(item)) + 1) > room:
            is_chunk = isinstance(item, dict) and "rows" in item
            if name != "rows" and (is_chunk or not (count or _is_row(item))):
                return [*items[:count], _cut(item, room, name, cuts)]
            return items[:count]
        room -= size
    return items


def _is_row(item: Any) -> bool:
    """Whether it is kept whole or not at all. A string, or what has nested parts, may be cut."""
    if not isinstance(item, dict | list):
        return not isinstance(item, str)
    members = item.values() if isinstance(item, dict) else item
    return not any(isinstance(member, dict | list) for member in members)


def _first_members(value: dict[str, Any], room: int, cuts: list[str]) -> dict[str, Any]:
    """All of them, with the long ones cut, or if they are too many the first ones."""
    sizes = {key: len(json_text.dumps(member)) for key, member in value.items()}
    shortest = _SHORTEST_CUT
    if len(value) <= _FEW_MEMBERS:  # A record, whose fields are all wanted.
        shortest = min(shortest, max(20, room // (2 * _FEW_MEMBERS)))
    least = sum(len(key) + 4 + min(size, shortest) for key, size in sizes.items())
    if least <= room:
        extras = _shares([max(0, size - shortest) for size in sizes.values()], room - least)
        shares = [shortest + extra for extra in extras]
        return {
            key: member if sizes[key] <= share else _cut(member, share, key, cuts)
            for (key, member), share in zip(value.items(), shares, strict=True)
        }
    kept: dict[str, Any] = {}
    for key, member in value.items():
        room -= len(key) + 4
        if sizes[key] > room:
            return kept if kept or room < 0 else {key: _cut(member, room, key, cuts)}
        kept[key] = member
        room -= sizes[key]
    return kept


def _corrections(kept: dict[str, Any], whole: dict[str, Any]) -> dict[str, Any]:
    """What a page of rows, or of a file's lines, says of its extent once it is cut."""
    if isinstance(rows := kept.get("rows"), list) and len(rows) < len(whole["rows"]):
        return {"row_count": len(rows), "truncated": True}
    text, first = kept.get("text"), kept.get("start_line")
    if isinstance(text, str) and isinstance(first, int) and len(text) < len(whole["text"]):
        line, column = first + text.count("\n"), len(text) - text.rfind("\n")
        column += (whole.get("start_column", 1) - 1) * (line == first)
        following = {"start_line": line} | ({"start_column": column} if column > 1 else {})
        return {"end_line": line - (column == 1), "next": following}
    return {}


def _for_reading(value: Any, value_json: str) -> str:
    if isinstance(value, str) and value.strip():
        return value
    if '"rows"' not in value_json:
        return value_json
    tabled = _with_tables(value)
    return value_json if tabled == value else json_text.dumps(tabled)


def _with_tables(value: Any) -> Any:
    """`rows` as lists of values, under `columns` that are named once."""
    if isinstance(value, list):
        if value and all(map(_is_chunk, value)):
            return _with_tables({"rows": [row for chunk in value for row in chunk["rows"]]})
        return list(map(_with_tables, value))
    if not isinstance(value, dict):
        return value
    rows = value.get("rows")
    if not (isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows)):
        return {key: _with_tables(member) for key, member in value.items()}
    names = list(rows[0])
    columns = _columns(value["columns"], names) if "columns" in value else names
    if not columns or any(list(row) != names for row in rows):
        return value
    rest = {key: member for key, member in value.items() if key not in ("columns", "rows")}
    return {"columns": columns, "rows": [list(row.values()) for row in rows], **rest}


def _is_chunk(item: Any) -> bool:
    return isinstance(item, dict) and list(item) == ["rows"] and isinstance(item["rows"], list)


def _columns(given: Any, names: list[str]) -> dict[str, Any]:
    """Each one's type by its name, if `given` says just that of these columns."""
    if not isinstance(given, list) or len(given) != len(names):
        return {}
    types = {n: c.get("type") for n, c in zip(names, given, strict=True) if isinstance(c, dict)}
    return types if given == [{"name": n, "type": kind} for n, kind in types.items()] else {}
