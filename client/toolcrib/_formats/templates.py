"""Filling `{{name}}` slots. Any other braces are plain text."""

import re
from collections.abc import Mapping
from typing import Any

from toolcrib._formats import json_text
from toolcrib._formats.suggest import nearest, quote
from toolcrib._protocol.errors import InvalidRequestError, LimitError
from toolcrib._protocol.limits import MIB, describe_size, utf8_size

MAX_TEMPLATE_BYTES = 256 * 1024
MAX_SLOTS = 100
MAX_RENDERED_BYTES = 2 * MIB

_SLOT = re.compile(r"\{\{\s*+([^\W\d][\w.-]{0,63})\s*+\}\}")


def slots_in(template: str) -> list[str]:
    return list(dict.fromkeys(_SLOT.findall(template)))


def render(name: str, template: str, values: Mapping[str, Any]) -> str:
    """The template is cut up before any value goes in, so a value is never read as a template."""
    slots = slots_in(template)
    if missing := [slot for slot in slots if values.get(slot) is None]:
        message = f"The prompt {quote(name)} needs a value for {', '.join(map(quote, missing))}."
        if unused := nearest(missing[0], [key for key in values if key not in slots][:MAX_SLOTS]):
            message += f" It has no slot {quote(unused)}."
        raise InvalidRequestError(message)
    texts = {
        s: values[s] if isinstance(values[s], str) else json_text.dumps(values[s]) for s in slots
    }
    sizes = {slot: utf8_size(text) for slot, text in texts.items()}
    parts = _SLOT.split(template)
    size = sum(map(utf8_size, parts[::2])) + sum(sizes[slot] for slot in parts[1::2])
    if size > MAX_RENDERED_BYTES:
        raise LimitError(
            f"The prompt {quote(name)} would come to {describe_size(size)}, past the limit of "
            f"{describe_size(MAX_RENDERED_BYTES)}. Give shorter values."
        )
    parts[1::2] = [texts[slot] for slot in parts[1::2]]
    return "".join(parts)
