"""An operation's request body: the media types to send it as, and the schema of its argument."""

import re
from dataclasses import dataclass, field
from typing import Any

from toolcrib_worker.toolkits.sources._openapi._document import Document
from toolcrib_worker.toolkits.sources._openapi._keywords import Schema, notes
from toolcrib_worker.toolkits.sources._openapi._operations import Operation
from toolcrib_worker.toolkits.sources._openapi._parameters import Declared
from toolcrib_worker.toolkits.sources._openapi._schemas import Node, Schemas
from toolcrib_worker.toolkits.sources._openapi._styles import Style
from toolcrib_worker.toolkits.sources._openapi._values import flag, listed, mapping, text, word

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
BYTES = "application/octet-stream"
MEDIA_TYPE = re.compile(r"[A-Za-z0-9!#$&^_.+*-]+/[A-Za-z0-9!#$&^_.+*-]+( *;[ -~]*)?")
BINARY = re.compile(r"(image|audio|video|font)/|.*(octet-stream|pdf|zip|tar|protobuf|binary)$")

_JSON_PATCH = "application/json-patch+json"
_KINDS = ("json", "form", "multipart", "lines", "text", "xml", "bytes")
"""By preference."""
_MAX_CHOICES = 20
_LINES = re.compile(r"ndjson|jsonl|json-?lines")

_TEXT = Node({"type": "string"})
_BASE64 = Node({"type": "string", "contentEncoding": "base64"})
_LABELS = {
    "filename": _TEXT,
    "content_type": Node({"type": "string", "pattern": f"^{MEDIA_TYPE.pattern}$"}),
}
_LABELLED_FILES = [
    Node(
        {"type": "object", "required": [key], "additionalProperties": False},
        {"properties": {key: content} | _LABELS},
    )
    for key, content in (("text", _TEXT), ("base64", _BASE64))
]
_ABOUT_FILE = "A file: its bytes in base64, or an object with either `text` or `base64`."
_FILE = Node({"description": _ABOUT_FILE}, {"anyOf": [_BASE64, *_LABELLED_FILES]}, "file")
_PATCH_STEP = {
    "op": {"type": "string", "enum": ["add", "remove", "replace", "move", "copy", "test"]},
    "path": {"type": "string"},
    "from": {"type": "string"},
    "value": {},
}
_PATCH = {
    "type": "array",
    "items": {"type": "object", "properties": _PATCH_STEP, "required": ["op", "path"]},
}


@dataclass
class Media:
    """One way to send a body."""

    type: str
    kind: str
    styles: dict[str, Style] = field(default_factory=dict)
    part_types: dict[str, str] = field(default_factory=dict)
    files: set[str] = field(default_factory=set)
    """The members of a multipart body that are files."""
    layout: Node | None = None
    """For XML. Nothing else keeps the document in memory."""


@dataclass
class Body:
    choices: list[Media]
    """The first is the default."""
    arguments: dict[str, Node]
    required: bool


def essence(media_type: str) -> str:
    return word(media_type.partition(";")[0])


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


def body_of(
    document: Document, schemas: Schemas, operation: Operation, declared: Declared
) -> Body | None:
    said = document.resolved(operation.own.get("requestBody"))
    said = said or _from_swagger(document, operation, declared)
    content = {name.strip(): mapping(one) for name, one in mapping(said.get("content")).items()}
    if not content:
        return None
    offered = [(*_read(document, schemas, name, content), one) for name, one in content.items()]
    offered.sort(key=lambda each: _preference(each[0]))
    best, node, first = offered[0]
    required = bool(flag(said.get("required")))
    if not required and node.target.inner == {"additionalProperties": False}:
        return None
    choices, nodes = {best.type: best}, {node.target: node}
    for media, other, one in offered[1:_MAX_CHOICES]:
        # The same value in another notation is no use to a caller. Another kind of patch is.
        same = one.get("schema") == first.get("schema")
        if not same or (essence(best.type) != JSON and media.kind == best.kind):
            choices.setdefault(media.type, media)
            nodes.setdefault(other.target, other)
    node = Node({}, {"anyOf": list(nodes.values())}) if len(nodes) > 1 else node
    arguments = {"body": _described(node, notes(said, {}).get("description", ""))}
    if len(choices) > 1:
        about = {"description": "How `body` is sent.", "default": best.type}
        arguments["content_type"] = Node({"type": "string", "enum": list(choices)} | about)
    return Body(list(choices.values()), arguments, required)


def _preference(media: Media) -> tuple[int, bool, bool, bool]:
    name = essence(media.type)
    return _KINDS.index(media.kind), name != JSON, name == _JSON_PATCH, "/merge-patch" not in name


def _from_swagger(document: Document, operation: Operation, declared: Declared) -> Schema:
    """Body and form parameters, as the request body that OpenAPI 3 would have."""
    consumed = listed(operation.own.get("consumes") or document.root.get("consumes"))
    types = list(filter(None, map(text, consumed)))
    if said := declared.get(("body", "")):
        media = {"schema": said.get("schema", said)}
        return said | {"content": dict.fromkeys(types or ["*/*"], media)}
    fields = {name: said for (location, name), said in declared.items() if location == "formdata"}
    if not fields:
        return {}
    has_file = any("file" in (word(f.get("type")), _item_type(f)) for f in fields.values())
    forms = {FORM, MULTIPART}.intersection(map(essence, types))
    schema = {"type": "object", "properties": fields, "additionalProperties": False}
    encoding = {name: said | {"style": "form"} for name, said in fields.items()}
    name = MULTIPART if has_file or forms == {MULTIPART} else FORM
    required = any(flag(said.get("required")) for said in fields.values())
    return {"required": required, "content": {name: {"schema": schema, "encoding": encoding}}}


def _item_type(said: Schema) -> str:
    return word(mapping(said.get("items")).get("type"))


def _read(
    document: Document, schemas: Schemas, name: str, content: dict[str, Schema]
) -> tuple[Media, Node]:
    said = content[name]
    node = schemas.whole(said.get("schema"))
    name = name if MEDIA_TYPE.fullmatch(name) else "*/*"
    kind = _kind(essence(name), node)
    if "*" in name:
        name = {"json": JSON, "multipart": MULTIPART, "text": "text/plain"}.get(kind, BYTES)
    media = Media(name, kind)
    if kind == "bytes":
        return media, _as_file(node)
    if kind in ("form", "multipart"):
        for member, given in mapping(said.get("encoding")).items():
            encoding = mapping(given)
            if not encoding.keys().isdisjoint(("style", "explode", "allowReserved")):
                media.styles[member] = Style.read(encoding, "form", is_swagger=document.is_swagger)
            first = text(encoding.get("contentType")).partition(",")[0].strip()
            if MEDIA_TYPE.fullmatch(first) and "*" not in first:
                media.part_types[member] = first
    if kind == "multipart":
        return media, _Files(media.files, untyped=document.version >= (3, 1)).within(node)
    if kind == "xml" and node.type != "string":
        media.layout = node
        return media, Node({}, {"anyOf": [node, _TEXT.noted({"description": "The XML itself."})]})
    # Kubernetes gives every kind of patch one schema, an object.
    if essence(name) == _JSON_PATCH and node.type != "array" and not node.children:
        return media, node if JSON in content else schemas.whole(_PATCH)
    return media, node


def _kind(name: str, node: Node) -> str:
    has_members = node.type in ("object", "array") or bool(node.children)
    if name.startswith("multipart/") and node.type != "string":
        return "multipart"
    if name.startswith("text/") and not has_members and not is_json(name):
        return "text"
    if _is_binary(node) or (BINARY.match(name) and not _is_encoded(node)):
        return "bytes"
    if name == FORM:
        return "form"
    if _LINES.search(name):
        return "lines"
    if is_json(name) or (name.endswith("/*") and node.type != "string"):
        return "json"
    return "xml" if name.endswith(("/xml", "+xml")) else "text"


def _is_encoded(node: Node) -> bool:
    """Whether the text of the base64 is itself what the API wants."""
    keywords = node.target.keywords
    return "contentEncoding" in keywords or keywords.get("format") in ("byte", "base64")


def _is_binary(node: Node) -> bool:
    keywords = node.target.keywords
    inner = word(keywords.get("contentMediaType"))
    opaque = bool(inner) and not (is_json(inner) or _is_encoded(node))
    return node.type in ("string", "") and (opaque or keywords.get("format") in ("binary", "file"))


def _described(node: Node, about: str) -> Node:
    own = node.keywords.get("description") or node.target.keywords.get("description", "")
    both = "\n".join(dict.fromkeys(filter(None, [about, own])))
    return node.noted({"description": both} if both != own else {})


def _as_file(node: Node) -> Node:
    return _described(_FILE, (node.target.keywords | node.keywords).get("description", ""))


class _Files:
    """Copies the top of a multipart body's schema, with files in place of binary strings."""

    def __init__(self, names: set[str], *, untyped: bool) -> None:
        self._names = names
        self._untyped = untyped
        """Whether a member of no type is a file, as it is since OpenAPI 3.1."""
        self._copies: dict[Node, Node] = {}

    def within(self, node: Node) -> Node:
        if node not in self._copies:
            self._copies[node] = node
            inner = dict(node.inner)
            if "$ref" in inner:
                inner["$ref"] = self.within(inner["$ref"])
            for keyword in inner.keys() & {"anyOf", "allOf"}:
                inner[keyword] = list(map(self.within, inner[keyword]))
            if members := inner.get("properties"):
                inner["properties"] = {key: self._member(key, one) for key, one in members.items()}
            self._copies[node] = Node(node.keywords, inner, node.name)
        return self._copies[node]

    def _member(self, name: str, node: Node) -> Node:
        target = node.target
        items: Any = target.inner.get("items")
        if self._is_file(node):
            self._names.add(name)
            return _as_file(node)
        if items and self._is_file(items):
            self._names.add(name)
            return Node(target.keywords | node.keywords, {"items": _as_file(items)})
        return node

    def _is_file(self, node: Node) -> bool:
        target = node.target
        blank = not target.inner and target.keywords.keys() <= {"description"}
        options = [one for one in target.inner.get("anyOf", ()) if one.type or one.target.inner]
        optional = len(options) == 1 and _is_binary(options[0])
        return _is_binary(node) or optional or (blank and self._untyped)
