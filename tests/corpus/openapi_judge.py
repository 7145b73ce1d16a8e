"""Whether a request is what a document describes, and says what the caller said.

openapi-core judges it, against the document as PyYAML reads it. Nothing here uses Toolcrib's code.
Two gaps in openapi-core are filled: qs-codec reads `a[b][0]=c`, and Swagger 2.0 is converted.
"""

import base64
import contextlib
import json
import warnings
from http.cookies import SimpleCookie
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import qs_codec
import yaml
from jsonschema_path import SchemaPath
from openapi_core import V30RequestValidator, V31RequestValidator
from openapi_core.deserializing.styles import StyleDeserializersFactory, style_deserializers
from openapi_core.exceptions import OpenAPIError
from openapi_core.testing import MockRequest
from openapi_core.validation.request.exceptions import MissingRequestBody

_METHODS = ("get", "head", "options", "post", "put", "patch", "delete", "trace")
_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited"}
_BRACKETS = qs_codec.DecodeOptions(depth=50, parameter_limit=100_000, list_limit=1000)


class _Loader(yaml.CSafeLoader):
    """A date in a document is text."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_scalar)


class Judge:
    def __init__(self, path, base_url):
        text = path.read_text("utf-8-sig")
        document = json.loads(text) if path.suffix == ".json" else yaml.load(text, _Loader)
        self.base_url = base_url
        self.operations = {
            f"{method.upper()} {template}": (template, item, own)
            for template, item in document["paths"].items()
            for method, own in item.items()
            if method in _METHODS
        }
        if "swagger" in document:
            _convert(document, self.operations.values())
        for _, item, own in self.operations.values():
            item.pop("servers", None)
            own.pop("servers", None)
        document["servers"] = [{"url": base_url}]
        schemes = document.get("components", {}).get("securitySchemes", {}).values()
        only_basic = {scheme.get("scheme") for scheme in schemes} == {"basic"}
        self.auth = {"username": "ana"} if only_basic else {"key": "the-operators-key"}

        is_30 = document["openapi"].startswith("3.0")
        kind = V30RequestValidator if is_30 else V31RequestValidator
        self._reader = kind(
            SchemaPath.from_dict(document), style_deserializers_factory=_Styles(kind)
        )

    def faults(self, route, arguments, received):
        url, base = urlsplit(received.target), urlsplit(self.base_url)
        cookies = SimpleCookie(received.headers.get("cookie", ""))
        request = MockRequest(
            f"{base.scheme}://{base.netloc}",
            received.method,
            url.path,
            args=parse_qsl(url.query, keep_blank_values=True),
            headers=received.headers.items(),
            cookies={name: unquote(morsel.value) for name, morsel in cookies.items()},
            data=received.body,
            content_type=received.headers.get("content-type", ""),
        )
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Of deprecated operations, and of OAuth.
                template, read = self._read(request)
        except OpenAPIError as error:
            causes = getattr(error, "errors", [error])
            yield from (f"{each}: {each.__cause__}"[:600] for each in causes)
            return
        if f"{received.method} {template}" != route:
            yield f"{received.target} leads to {template}"
        given = {name: value for name, value in arguments.items() if name != "content_type"}
        yield from _lost(given, read, "")

    def _read(self, request):
        """The steps of `validate`, which would drop the values that they read."""
        reader, read = self._reader, {}
        path, operation, _, found, _ = reader._find_path(request)
        request.parameters.path = {name: unquote(text) for name, text in found.variables.items()}
        reader._get_security(request.parameters, operation)
        parameters = reader._get_parameters(request.parameters, operation, path)
        for location in ("cookie", "header", "query", "path"):
            for name, value in getattr(parameters, location).items():
                read[name] = read[f"{location}_{name}"] = value
        with contextlib.suppress(MissingRequestBody):
            if "requestBody" in operation:
                read["body"] = reader._get_body(request.body, request.content_type, operation)
        return found.pattern, read


def _lost(given, read, place):
    """What was given and not read back. More may be read, since defaults are filled in."""
    if isinstance(read, bytes):
        file = given if isinstance(given, dict) else {"base64": given}
        wanted = file["text"].encode() if "text" in file else base64.b64decode(file["base64"])
        yield from [f"{place} is not the file that was given"] if read != wanted else []
    elif isinstance(given, dict) and isinstance(read, dict | None):
        for name, value in given.items():
            yield from _lost(value, (read or {}).get(name), f"{place}.{name}")
    elif isinstance(given, list) and isinstance(read, list) and len(given) == len(read):
        for at, pair in enumerate(zip(given, read, strict=True)):
            yield from _lost(*pair, f"{place}[{at}]")
    elif given != read:
        yield f"{place} was given as {given!r:.100} and read as {read!r:.100}"


class _Styles(StyleDeserializersFactory):
    def __init__(self, kind):
        super().__init__(kind.schema_casters_factory, style_deserializers)

    def create(self, spec, schema, style, explode, name):
        if style == "deepObject":
            return _Bracketed(name, schema)
        return super().create(spec, schema, style, explode, name)


class _Bracketed:
    def __init__(self, name, schema):
        self._name, self._schema = name, schema

    def deserialize(self, location):
        pairs = location.items(multi=True)
        own = [(key, value) for key, value in pairs if key.partition("[")[0] == self._name]
        return _typed(qs_codec.decode(urlencode(own), _BRACKETS)[self._name], [self._schema])


def _typed(value, schemas):
    """A form has only text. This gives it the type that any of the schemas has for it."""
    for schema in schemas:
        schemas += [
            one for key in ("anyOf", "oneOf", "allOf") if key in schema for one in schema / key
        ]
    if isinstance(value, list):
        return [_typed(item, [s / "items" for s in schemas if "items" in s]) for item in value]
    if isinstance(value, dict):
        return {name: _typed(item, list(_members(schemas, name))) for name, item in value.items()}
    types = {schema.read_value().get("type") for schema in schemas}
    try:
        return json.loads(value) if types & {"boolean", "integer", "number"} else value
    except ValueError:
        return value


def _members(schemas, name):
    for schema in schemas:
        said = schema.read_value()
        if name in said.get("properties", ()):
            yield schema / "properties" / name
        elif isinstance(said.get("additionalProperties"), dict):
            yield schema / "additionalProperties"


def _convert(document, operations):
    """Swagger 2.0 as OpenAPI 3.0, in place, as far as requests go."""
    document["openapi"] = "3.0.3"
    document["components"] = {"securitySchemes": document.get("securityDefinitions", {})}
    for scheme in document["components"]["securitySchemes"].values():
        scheme |= {"type": "http", "scheme": "basic"} if scheme["type"] == "basic" else {}
    for _, item, own in operations:
        declared = {}
        for said in [*item.get("parameters", ()), *own.get("parameters", ())]:
            if "$ref" in said:
                said = document["parameters"][said["$ref"].rpartition("/")[2]]
            declared[said["in"], said["name"]] = said
        _convert_operation(own, declared, own.get("consumes") or document.get("consumes"))
    for _, item, _ in operations:
        item.pop("parameters", None)


def _convert_operation(own, declared, consumes):
    own["parameters"] = []
    form = {"schema": {"type": "object", "properties": {}, "required": []}, "encoding": {}}
    for (location, name), said in declared.items():
        required = said.get("required", False)
        if location == "body":
            content = {key: {"schema": said["schema"]} for key in consumes or ["application/json"]}
            own["requestBody"] = {"required": required, "content": content}
            continue
        schema = {k: v for k, v in said.items() if k not in ("name", "in", "required")}
        schema |= {"type": "string", "format": "binary"} if said["type"] == "file" else {}
        layout = said.get("collectionFormat")
        style = {"explode": layout == "multi"}
        style |= {"style": _STYLES[layout]} if layout in _STYLES else {}
        if location == "formData":
            form["schema"]["properties"][name] = schema
            form["schema"]["required"] += [name] if required else []
            form["encoding"] |= {name: style} if said["type"] == "array" else {}
            kinds = ("multipart/form-data", "application/x-www-form-urlencoded")
            own["requestBody"] = {"content": dict.fromkeys(kinds, form)}
        else:
            place = {"name": name, "in": location, "required": required}
            own["parameters"].append(place | style | {"schema": schema})
