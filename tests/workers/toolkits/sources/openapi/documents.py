"""Short ways to write the documents that the tests import."""

STRING, INTEGER, OBJECT = {"type": "string"}, {"type": "integer"}, {"type": "object"}
BINARY = {"type": "string", "format": "binary"}
SECRET = "marker-71c4e0b9"


def document(paths, version="3.0.3", schemas=None, **more):
    if version == "2.0":
        return {"swagger": version, "paths": paths, "definitions": schemas or {}} | more
    return {"openapi": version, "paths": paths, "components": {"schemas": schemas or {}}} | more


def operation(path="/f", method="get", version="3.0.3", schemas=None, root=None, **own):
    """A document whose one tool is `t.op`."""
    own = {"tags": ["t"], "operationId": "op"} | own
    return document({path: {method: own}}, version, schemas, **root or {})


def taking(schema, media_type="application/json", encoding=None, **more):
    """A document whose one tool takes this body."""
    content = {media_type: {"schema": schema, "encoding": encoding or {}}}
    return operation(method="post", requestBody={"required": True, "content": content}, **more)


def parameter(name, location="query", schema=None, **more):
    return {"name": name, "in": location, "schema": schema or {}} | more


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def having(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def array(items):
    return {"type": "array", "items": items}
