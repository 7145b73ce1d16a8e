"""A chat in which the user picks the toolkits for each turn.

    pip install openai
    toolcrib serve &
    OPENAI_API_KEY=... python chat.py MODEL

Start a message with what the model may use for it:

    @files What is in my notes?                       a toolkit, whose settings are asked for once
    @shop:db_list_tables,db_query Who spent most?     a saved configuration, and only these tools
    Thank you.                                        only the operator's toolkits

OPENAI_BASE_URL points it at any other server that speaks Chat Completions.
"""

import sys
from getpass import getpass

import openai

from toolcrib import Client, InvalidRequestError, LimitError, ToolcribError
from toolcrib.providers import OpenAIChatTools

MAX_ROUNDS = 20


def ask_for_settings(toolkit):
    """A toolkit's schema is enough to draw a form. This one has the required fields."""
    settings = {}
    for name in toolkit.schema.get("required", ()):
        secret = toolkit.schema["properties"][name].get("writeOnly") and sys.stdin.isatty()
        settings[name] = (getpass if secret else input)(f"{toolkit.name} {name}: ")
    return settings


class Chat:
    def __init__(self, crib, llm, model):
        self.crib, self.llm, self.model = crib, llm, model
        self.toolkits = {toolkit.name: toolkit for toolkit in crib.toolkits.list()}
        self.saved = {c.name for c in crib.toolkits.configurations() if c.scope == "user"}
        self.settings = {}
        self.messages = []

    def show_choices(self):
        for name in sorted(self.saved - self.toolkits.keys()):
            print(f"@{name}: a saved configuration")
        for name, toolkit in self.toolkits.items():
            print(f"@{name}: {toolkit.description}")

    def pick(self, mention):
        """`@NAME` or `@NAME:TOOL,TOOL`, as an entry of a session."""
        name, _, tools = mention.removeprefix("@").partition(":")
        entry = {"use": name}
        if name in self.toolkits and name not in self.saved:
            settings = self.settings.get(name) or ask_for_settings(self.toolkits[name])
            entry = {"toolkit": name, "config": settings}
        return entry | {"tools": tools.split(",") if tools else None}

    def take_turn(self, line):
        picks = []
        while line.startswith("@"):
            mention, _, line = line.partition(" ")
            picks.append(self.pick(mention))
            line = line.lstrip()
        # One request opens the turn. Equal settings reuse the worker of an earlier one.
        with self.crib.session(toolkits=picks, inherit=False) as turn:
            self.settings |= {p["toolkit"]: p["config"] for p in picks if "toolkit" in p}
            if line:
                print(self.answer(turn, line))

    def answer(self, turn, question):
        tools = OpenAIChatTools(turn.tools.list(), strict=True)
        self.messages.append({"role": "user", "content": question})
        for _ in range(MAX_ROUNDS):
            reply = self.llm.chat.completions.create(
                model=self.model, messages=self.messages, tools=tools.definitions or openai.omit
            )
            # One at a time, so that two requests for approval do not share the terminal.
            results = tools.run(turn, reply, concurrency=1, on_result=show)
            self.messages += [reply.choices[0].message, *results]
            if not results:
                return reply.choices[0].message.content
        return f"Stopped after {MAX_ROUNDS} rounds of tool calls."


def show(result):
    print(f"  [{result.tool_name}: {result.error_code or 'ok'}]")


def approve(request):
    return input(f"Allow {request.tool} {request.arguments_json}? [y/N] ").lower() in ("y", "yes")


def main(model):
    with Client(on_approval=approve) as crib, openai.OpenAI() as llm:
        chat = Chat(crib, llm, model)
        chat.show_choices()
        while True:
            try:
                chat.take_turn(input("> ").strip())
            except (InvalidRequestError, LimitError, openai.APIError) as error:
                print(error)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        main(sys.argv[1])
    except (EOFError, KeyboardInterrupt):
        print()
    except (ToolcribError, openai.OpenAIError) as error:
        sys.exit(f"Error: {error}")
