"""The console's requests, without a browser."""

import json

import httpx2


class Visitor(httpx2.Client):
    def __init__(self, url, **options):
        super().__init__(
            base_url=url, headers={"Origin": url}, trust_env=False, timeout=60, **options
        )

    def sign_in(self, **credential):
        response = self.ask("SignIn", **credential)
        if response.is_success:
            self.headers["Toolcrib-Console"] = response.json()["token"]
        return response

    def ask(self, action, /, **fields):
        return self.post(f"/console/{action}", json=fields)

    def call(self, tool, **arguments):
        response = self.ask("Call", tool=tool, arguments_json=json.dumps(arguments))
        return next(reversed([*messages(response.text.splitlines())]))


def messages(lines):
    """Of an answer, whether or not it is a stream."""
    for line in lines:
        if (text := line.removeprefix("data: ")).startswith("{"):
            yield json.loads(text)
