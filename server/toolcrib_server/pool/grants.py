"""The paths in a configuration's settings that its worker's sandbox must let it reach."""

from collections.abc import Iterator
from typing import Any

from toolcrib._shape import Shape
from toolcrib.v1 import worker_pb2


def grants_in(shape: Shape, value: Any) -> Iterator[worker_pb2.PathGrant]:
    """Call it only for settings that the operator or an admin chose."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from grants_in(shape.member(shape.spelling(key)), item)
    elif isinstance(value, list):
        for item in value:
            yield from grants_in(shape.items, item)
    elif isinstance(value, str) and "\0" not in value and (access := shape.get("x-path")):
        run = access in ("program", "argument")
        if value.startswith("/") or (access == "program" and "/" not in value):
            yield worker_pb2.PathGrant(path=value, write=access == "write", run=run)
