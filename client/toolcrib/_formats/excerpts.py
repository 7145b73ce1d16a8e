"""A result cut to what a model should read, with its rows as a table.

What is kept is exact. Lists lose items from their end, and a cut falls neither inside a row nor
inside a number.
"""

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
    "A cursor in this result would skip what was cut. Do not repeat a write for it."
)
_NOTE_CHARS = 500
_IN_NUMBER = "0123456789+-.eE"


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

    def size_of(shown: Excerpt) -> int:
        return len(shown.data_text) + twice * len(shown.data_json)

    whole = Excerpt(data_json, _for_reading(value, data_json), list(texts))
    if size_of(whole) + sum(sizes) <= max_chars:
        return whole
    budget = max(max_chars - _NOTE_CHARS, max_chars // 2)
    room, *rooms = _shares([size_of(whole), *sizes], budget)

    # A table is shorter than its rows' JSON, so more may fit than the first try takes.
    best, cuts, wanted = whole, list[str](), room // (1 + twice)
    for attempt in range(_TRIES if size_of(whole) > room else 0):
        noted = list[str]()
        cut = _cut(value, wanted, "", noted)
        text = json_text.dumps(cut)
        found = whole._replace(data_json=text, data_text=_for_reading(cut, text))
        if not attempt or size_of(best) < size_of(found) <= room:
            best, cuts = found, noted
        wanted = int(wanted * 0.99 * room / max(1, size_of(found)))
    kept = [_cut(text, share, "", cuts) for text, share in zip(texts, rooms, strict=True)]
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


def _cut(value: Any, room: int, name: str, cuts: list[str]) -> Any:
    """The start of a value. `cuts` gets a phrase for each place where something is left out."""
    where = f" of `{name[:50]}`" if name else ""
    if isinstance(value, str) and len(value) > room:
        kept = value[:room]
        if (line_end := kept.rfind("\n") + 1) > room // 2:
            kept = kept[:line_end]
        elif value[room] in _IN_NUMBER:  # Half of a number would read as another number.
            kept = kept.rstrip(_IN_NUMBER)
        cuts.append(f"the first {len(kept):,} of {len(value):,} characters{where}")
        return kept
    if isinstance(value, list):
        items = _first_items(value, room, name, cuts)
        if len(items) < len(value):
            unit = "rows" if name == "rows" else f"items{where}"
            cuts.append(f"the first {len(items):,} of {len(value):,} {unit}")
        return items
    return _cut_members(value, room, where, cuts) if isinstance(value, dict) else value


def _first_items(items: list[Any], room: int, name: str, cuts: list[str]) -> list[Any]:
    for count, item in enumerate(items):
        if (size := len(json_text.dumps(item)) + 1) > room:
            # An item is taken for a row, unless it holds a list itself, as a stream's chunk does.
            members = item.values() if isinstance(item, dict) and name != "rows" else ()
            divisible = not count or (isinstance(item, dict) and "rows" in item)
            if divisible and any(isinstance(member, list) for member in members):
                return [*items[:count], _cut(item, room, name, cuts)]
            return items[:count]
        room -= size
    return items


def _cut_members(value: dict[str, Any], room: int, where: str, cuts: list[str]) -> dict[str, Any]:
    sizes = {key: len(json_text.dumps(member)) for key, member in value.items()}
    # What cannot be shortened takes its room first.
    fixed = sum(len(key) + 4 + min(size, 20) for key, size in sizes.items())
    if fixed > room and len(value) > _MAX_NOTES:
        pairs = _first_items([*map(list, value.items())], room, "rows", cuts)
        cuts.append(f"the first {len(pairs):,} of {len(value):,} members{where}")
        return dict(pairs)
    shares = _shares([max(0, size - 20) for size in sizes.values()], room - fixed)
    kept = {
        key: member if sizes[key] <= share + 20 else _cut(member, share, key, cuts)
        for (key, member), share in zip(value.items(), shares, strict=True)
    }
    if isinstance(rows := kept.get("rows"), list) and len(rows) < len(value["rows"]):
        facts = {"row_count": len(rows), "truncated": True}
        kept |= {key: fact for key, fact in facts.items() if key in kept}
    return kept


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
