"""A JSON value as XML, laid out as its schema's `xml` members say."""

import re
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from toolcrib_worker.toolkits.sources._openapi._routes import invalid
from toolcrib_worker.toolkits.sources._openapi._schemas import Node
from toolcrib_worker.toolkits.sources._openapi._styles import as_text
from toolcrib_worker.toolkits.sources._openapi._values import flag, text

_NAME = re.compile(r"[^\W\d][\w.:-]*")
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_ANY = Node({})


def to_xml(value: Any, node: Node) -> str:
    """Raises `ToolError`."""
    holder = Element("")
    name = node.target.name if _NAME.fullmatch(node.target.name) else "body"
    _add(holder, name, value, node, wrapped=True)
    written = "".join(tostring(element, encoding="unicode") for element in holder)
    if _FORBIDDEN.search(written):
        raise invalid("body", "XML cannot hold a control character")
    return written.replace("\r", "&#13;")  # A reader would take a bare one for a line feed.


def _add(parent: Element, name: str, value: Any, node: Node, *, wrapped: bool = False) -> None:
    if value is None:
        return
    if isinstance(value, list) and not (wrapped or flag(node.xml.get("wrapped"))):
        for item in value:
            _add(parent, name, item, node.target.inner.get("items", _ANY))
        return
    name = text(node.xml.get("name")) or name
    prefix, namespace = text(node.xml.get("prefix")), text(node.xml.get("namespace"))
    if not _NAME.fullmatch(tag := f"{prefix}:{name}" if prefix else name):
        raise invalid("body", f'"{tag[:100]}" cannot be a name in XML')
    is_attribute = flag(node.xml.get("attribute")) and not wrapped
    element = parent if is_attribute else SubElement(parent, tag)
    if namespace and (prefix or not is_attribute):
        element.set(f"xmlns:{prefix}" if prefix else "xmlns", namespace)
    if is_attribute:
        element.set(tag, as_text(value))
    elif isinstance(value, list):
        for item in value:
            _add(element, name, item, node.target.inner.get("items", _ANY))
    elif isinstance(value, dict):
        for key in dict.fromkeys([*node.properties, *value]):  # XML Schema minds the order.
            _add(element, key, value.get(key), node.properties.get(key, _ANY))
    else:
        element.text = as_text(value)
