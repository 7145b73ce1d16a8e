"""A tool that runs an agent loop over other tools.

    pip install openai
    toolcrib serve --plugin agent.py &
    toolcrib configure agent model=MODEL api_key=@FILE
    toolcrib call agent.ask task="Close the orders that are paid."

The model gets the database tools that the caller has, and no others. A write that needs approval
pauses the loop, and the same call goes on from there once it is approved.
"""

from typing import Annotated

import openai
from pydantic import BaseModel, SecretStr

from toolcrib.providers import OpenAIChatTools
from toolcrib_worker import Context, NetworkHost, SetupContext, ToolError, Toolkit

MAX_ROUNDS = 20


class Settings(BaseModel):
    model: str
    api_key: SecretStr
    base_url: Annotated[str, NetworkHost()] = "https://api.openai.com/v1"


agent = Toolkit("agent", config=Settings, calls=["postgres.*", "mysql.*", "sqlite.*"])


@agent.lifespan
async def connect(setup: SetupContext[Settings]):
    key, url = setup.config.api_key.get_secret_value(), setup.config.base_url
    async with openai.AsyncOpenAI(api_key=key, base_url=url) as llm:
        yield llm


@agent.tool(side_effects="external", composite=True)
async def ask(ctx: Context[Settings, openai.AsyncOpenAI], task: str) -> str:
    """Have a model carry out a task in your databases."""
    tools = OpenAIChatTools(await ctx.tools.list())
    messages = [{"role": "user", "content": task}]

    async def next_message():
        reply = await ctx.state.chat.completions.create(
            model=ctx.config.model, messages=messages, tools=tools.definitions or openai.omit
        )
        return reply.choices[0].message.to_dict()

    for turn in range(MAX_ROUNDS):
        # After a pause this tool runs again, and must not get other replies.
        message = await ctx.tools.once(f"reply {turn}", next_message)
        if not (results := await tools.run(ctx, message)):
            return message["content"] or ""
        messages += [message, *results]
    raise ToolError(f"The model had not finished after {MAX_ROUNDS} rounds.")
