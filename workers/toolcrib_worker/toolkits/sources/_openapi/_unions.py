"""The choices that a schema offers, by `anyOf`, by `oneOf`, or as the base of other schemas.

`oneOf` is read as `anyOf`. Real documents' branches overlap, and then no value would be valid.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from toolcrib_worker.toolkits.sources._importing import Unimportable
from toolcrib_worker.toolkits.sources._openapi._document import Document
from toolcrib_worker.toolkits.sources._openapi._keywords import Schema
from toolcrib_worker.toolkits.sources._openapi._values import flag, listed, mapping, text

_NULL = {"type": "null"}


class Unions:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._known: dict[int, tuple[Schema, list[tuple[list[Any], set[int]]]]] = {}

    def of(self, schema: Schema, beside: set[int]) -> list[list[Any]]:
        """Each choice as a list of schemas, unless `beside` has the `id` of one: then it is made.

        That is so where a branch inherits from the schema that offers it.
        """
        if not ("anyOf" in schema or "oneOf" in schema or "discriminator" in schema):
            return []
        if id(schema) not in self._known:
            self._known[id(schema)] = schema, list(self._read(schema))
        return [union for union, ids in self._known[id(schema)][1] if ids.isdisjoint(beside)]

    def _read(self, schema: Schema) -> Iterator[tuple[list[Any], set[int]]]:
        declared = [union for key in ("oneOf", "anyOf") if (union := listed(schema.get(key)))]
        heirs = [] if declared else self._heirs(schema)
        tags = self._tags(schema)
        for union in declared or filter(None, [heirs]):
            branches = [self._branch(schema, branch, tags) for branch in union]
            # The last stands for the base itself, and for heirs in other files.
            yield branches + [{}] * bool(heirs), {id(self._target(branch)) for branch in union}

    def _target(self, schema: Any) -> Any:
        with contextlib.suppress(Unimportable):
            if isinstance(reference := mapping(schema).get("$ref"), str):
                return self._document.follow(reference)
        return schema

    def _tags(self, schema: Schema) -> dict[int, list[str]]:
        tags = defaultdict(list)
        for tag, reference in mapping(mapping(schema.get("discriminator")).get("mapping")).items():
            if (target := self._target(link := {"$ref": reference})) is not link:
                tags[id(target)].append(tag)
        return tags

    def _branch(self, schema: Schema, branch: Any, tags: dict[int, list[str]]) -> Any:
        """A branch, together with the value of the discriminator that picks it."""
        if mapping(branch).keys() == {"nullable"} and flag(branch["nullable"]):
            return _NULL  # OpenAPI 3.0 has no other way to write it.
        said = schema.get("discriminator")
        member = text(mapping(said).get("propertyName", said))
        if not (member and (reference := text(mapping(branch).get("$ref")))):
            return branch
        target = self._target(branch)
        own = listed(mapping(target).get("x-ms-discriminator-value"))
        if values := tags.get(id(target), own):
            tag = {"properties": {member: {"enum": values}}, "required": [member]}
        else:  # By the standard it is the schema's name, but many APIs use other words.
            tag = {"properties": {member: {"example": reference.rpartition("/")[2]}}}
        return {"allOf": [branch, tag]}

    def _heirs(self, base: Schema) -> list[Schema]:
        found: dict[str, None] = {}
        pending = [base]
        for parent in pending:
            for name in self._children.get(id(parent), ()):
                if name not in found:
                    found[name] = None
                    pending.append(self._document.named_schemas[name])
        return [{"$ref": name} for name in found]

    @cached_property
    def _children(self) -> dict[int, list[str]]:
        children = defaultdict(list)
        for name, schema in self._document.named_schemas.items():
            for parent in listed(mapping(schema).get("allOf")):
                if text(mapping(parent).get("$ref")).startswith("#"):
                    children[id(self._target(parent))].append(name)
        return children
