"""`ctx.auth`."""

from toolcrib._formats import json_text
from toolcrib_worker._sdk.link import CallLink


class Auth:
    """The calling user's tokens, for the providers that the toolkit or its settings declare."""

    def __init__(self, link: CallLink) -> None:
        self._link = link

    async def get_token(self, provider: str, *, rejected: str = "") -> str:
        """A live access token, or the user's API key. Ask in each call, and do not keep it.

        Raises `ToolError`, with the code `NOT_CONNECTED` if the user must connect first.

        Args:
            rejected: A token that the provider has just refused. Another is fetched in its place.
        """
        params = json_text.dumps({"provider": provider, "rejected": rejected})
        return str(await self._link.ask("auth.token", params))
