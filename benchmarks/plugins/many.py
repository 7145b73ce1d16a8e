"""A toolkit of as many tools as its settings ask for, with names like a large API's."""

import itertools

from pydantic import BaseModel

from toolcrib_worker import SetupContext, Tool, Toolkit

AREAS = ["billing", "crm", "shipping", "identity", "storage", "mail", "support", "payroll"]
NOUNS = ["invoice", "customer", "parcel", "account", "bucket", "message", "ticket", "refund"]
VERBS = ["get", "list", "create", "update", "delete", "search", "archive", "export"]


class Settings(BaseModel):
    tools: int


many = Toolkit("many", config=Settings)


async def echo(text: str = "") -> str:
    return text


@many.lifespan
def make_tools(setup: SetupContext[Settings]):
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    names = itertools.product(range(1000), AREAS, NOUNS, VERBS)
    setup.set_tools(
        Tool(
            echo,
            name=f"{area}_v{version}.{noun}.{verb}",
            description=f"{verb.title()} a {noun} in version {version} of the {area} service. "
            "It returns the record with its fields, and fails if the caller may not see it.",
            input_schema=schema,
            side_effects="none",
        )
        for version, area, noun, verb in itertools.islice(names, setup.config.tools)
    )
    yield
