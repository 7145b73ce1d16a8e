"""A real GraphQL server on loopback: graphql-core validates and executes what it receives."""

import json

import graphql

from tests.support.upstream import Answer, Upstream

_SAMPLES = {"Boolean": True, "Float": 1.5, "Int": 7}


def build(text):
    """From SDL or an introspection's JSON. Many published schemas break some rule for schemas."""
    if not text.lstrip().startswith("{"):
        return graphql.build_schema(text, assume_valid=True)
    result = json.loads(text)
    result = result.get("data", result)
    result = result if "__schema" in result else {"__schema": result}
    return graphql.build_client_schema(result, assume_valid=True)


class GraphqlServer(Upstream):
    """Each field gives a sample of its type, unless `resolvers` has a function of its name."""

    def __init__(self, schema, port=0, **resolvers):
        super().__init__(self.execute, port)
        self.schema = build(schema)
        # graphql-core executes nothing for a schema that declares these.
        kept = [each for each in self.schema.directives if each.name not in ("defer", "stream")]
        self.schema.directives = tuple(kept)
        self.resolvers = resolvers
        self.resolved = []
        """Each root field that ran, with its arguments."""

    @property
    def sent(self):
        return json.loads(self.last.body)

    def execute(self, request):
        sent = json.loads(request.body)
        result = graphql.graphql_sync(
            self.schema,
            sent["query"],
            variable_values=sent.get("variables"),
            context_value=request,
            field_resolver=self._resolve,
        )
        return Answer(body=result.formatted)

    def _resolve(self, parent, info, /, **arguments):
        if info.parent_type in (self.schema.query_type, self.schema.mutation_type):
            self.resolved.append((info.field_name, arguments))
        if info.field_name in self.resolvers:
            return self.resolvers[info.field_name](info.context, **arguments)
        if parent and info.field_name in parent:
            return parent[info.field_name]
        return self._sample(info.return_type)

    def _sample(self, of):
        of = graphql.get_nullable_type(of)
        if graphql.is_list_type(of):
            return [self._sample(of.of_type)]
        if graphql.is_enum_type(of):
            return next(iter(of.values))
        if graphql.is_scalar_type(of):
            return _SAMPLES.get(of.name, "text")
        cases = self.schema.get_possible_types(of) if graphql.is_abstract_type(of) else [of]
        return {"__typename": cases[0].name} if cases else None
