"""The client's format readers that the built-in toolkits share. They are not public SDK names."""

from toolcrib import Content
from toolcrib._formats.bindings import KEYWORD as BINDING_KEYWORD
from toolcrib._formats.jsonrpc import Message, as_id, member, text_at
from toolcrib._formats.schema import subschemas
from toolcrib._formats.yaml_text import YamlError, YamlReader

__all__ = [
    "BINDING_KEYWORD",
    "Content",
    "Message",
    "YamlError",
    "YamlReader",
    "as_id",
    "member",
    "subschemas",
    "text_at",
]
