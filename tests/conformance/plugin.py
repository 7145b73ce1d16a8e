"""The tools that the MCP conformance suite calls, under the names that it calls them by."""

import asyncio
import base64
import io
import uuid
import wave
from enum import StrEnum
from typing import Annotated

from pydantic import BaseModel, Field, SecretStr

from toolcrib import AsyncClient
from toolcrib_worker import (
    Audio,
    Context,
    File,
    Image,
    SetupContext,
    Text,
    Tool,
    ToolError,
    Toolkit,
)

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)


class Settings(BaseModel):
    gateway: str
    key: SecretStr


suite = Toolkit("suite", config=Settings)


@suite.lifespan
def keep_setup(setup: SetupContext):
    yield setup


def tool(function=None, **options):
    def declare(function):
        return suite.tool(side_effects="none", mcp_name=function.__name__, **options)(function)

    return declare(function) if function else declare


def form(title, **types):
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"title": title, "type": "object", "properties": properties, "required": list(types)}


def told(answer):
    return Text(f"Elicitation completed: action={answer.action}, content={answer.content}")


@tool
def test_simple_text():
    """Text."""
    return Text("This is a simple text response for testing.")


@tool
def test_image_content():
    """An image."""
    return Image(PIXEL)


@tool
def test_audio_content():
    """A moment of silence."""
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(16))
    return Audio(sound.getvalue())


@tool
def test_embedded_resource():
    """A file."""
    return File("This is an embedded resource content.", "a.txt", uri="test://embedded-resource")


@tool
def test_multiple_content_types():
    """Text, an image and a file."""
    file = File('{"test":"data","value":123}', "a.json", uri="test://mixed-content-resource")
    return [Text("Multiple content types test:"), Image(PIXEL), file]


@tool
def test_error_handling():
    """Fail."""
    raise ToolError("This tool intentionally returns an error for testing")


@tool
async def test_tool_with_logging(ctx: Context):
    """Log three lines."""
    for line in ("Tool execution started", "Tool processing data", "Tool execution completed"):
        ctx.logger.info(line)
        await asyncio.sleep(0.05)
    return Text("Logged.")


@tool
async def test_logging_tool(ctx: Context):
    """Log a line, which nobody has asked to hear."""
    ctx.logger.error("Unheard")
    return Text("Logged.")


@tool
async def test_tool_with_progress(ctx: Context):
    """Report progress three times."""
    for done in (0, 50, 100):
        await ctx.progress(done, 100)
        await asyncio.sleep(0.05)
    return Text("Done.")


@tool
def test_reconnection():
    """Answer on the request's own connection."""
    return Text("Done.")


@tool
def test_custom_header(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]):
    """Take an argument that clients repeat in a header."""
    return Text(region)


_ADDRESS = {
    "$anchor": "addressDef",
    "type": "object",
    "properties": {"street": {"type": "string"}, "city": {"type": "string"}},
}


@tool(
    input_schema={
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": _ADDRESS},
        "properties": {
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
            "phone": {"type": "string"},
            "email": {"type": "string"},
        },
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    }
)
def json_schema_2020_12_tool(**contact):
    """Tool with JSON Schema 2020-12 features"""
    return contact


@tool
async def test_elicitation(ctx: Context, message: str):
    """Ask for a name and an address."""
    return told(await ctx.elicit(message, form("user", username="string", email="string")))


class Status(StrEnum):
    ACTIVE = "active"
    INACTIVE = "inactive"
    PENDING = "pending"


class Defaults(BaseModel):
    name: str = "John Doe"
    age: int = 30
    score: float = 95.5
    status: Status = Status.ACTIVE
    verified: bool = True


@tool
async def test_elicitation_sep1034_defaults(ctx: Context):
    """Ask for a form with defaults."""
    return told(await ctx.elicit("Check these.", Defaults))


@tool
async def test_elicitation_sep1330_enums(ctx: Context):
    """Ask for a form with every kind of choice."""
    plain = {"type": "string", "enum": ["option1", "option2", "option3"]}
    titled = [{"const": f"value{n}", "title": f"Choice {n}"} for n in (1, 2, 3)]
    properties = {
        "untitledSingle": plain,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    }
    return told(await ctx.elicit("Choose.", {"type": "object", "properties": properties}))


@tool
async def test_streaming_elicitation(ctx: Context):
    """Report progress, and then ask."""
    await ctx.progress(1, 2)
    return told(await ctx.elicit("Go on?"))


@tool
async def test_input_required_result_elicitation(ctx: Context):
    """Ask for a name."""
    return told(await ctx.elicit("What is your name?", form("user_name", name="string")))


@tool
async def test_input_required_result_request_state(ctx: Context):
    """Ask, and go on where it was."""
    answer = await ctx.elicit("Please confirm", form("confirm", ok="boolean"))
    return Text(f"state-ok: {answer.content}")


@tool
async def test_input_required_result_tampered_state(ctx: Context):
    """Ask, so that there is state to tamper with."""
    return told(await ctx.elicit("Please confirm", form("confirm", ok="boolean")))


@tool
async def test_input_required_result_multi_round(ctx: Context):
    """Ask twice."""
    name = await ctx.elicit("Step 1: What is your name?", form("step1", name="string"))
    color = await ctx.elicit("Step 2: What is your favorite color?", form("step2", color="string"))
    return [told(name), told(color)]


@tool
def test_trigger_tool_change(ctx: Context):
    """Change this configuration's tools."""
    name = f"tool_{uuid.uuid4().hex}"
    ctx.state.set_tools([Tool(lambda: 1, side_effects="none", name=name, description="New.")])
    return Text(name)


@tool
async def test_trigger_prompt_change(ctx: Context):
    """Add a prompt to the library."""
    key = ctx.config.key.get_secret_value()
    async with AsyncClient(ctx.config.gateway, key, session=False) as crib:
        await crib.prompts.add(uuid.uuid4().hex, "New.", description="New.", scope="user")
    return Text("Added.")
