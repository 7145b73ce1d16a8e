"""Whether a tool may call another. The user's role is checked apart from this."""

from toolcrib import ErrorCode
from toolcrib_server.call.call import Call
from toolcrib_server.catalog.entry import Target
from toolcrib_server.refusal import Refusal

MAX_DEPTH = 4
MAX_INNER_CALLS = 1000
"""Of one outermost call, at all depths together."""


def check_parents(parent: Call, target: Target) -> None:
    """Raises `Refusal`."""
    if toolkit := undeclared_by(parent, target):
        raise _denied(target, f'the toolkit "{toolkit}" does not have it in `calls`')
    if target.tool.read_only or target.tool.composite:
        return
    for call in parent.lineage:
        if call.is_preview or (call.target and call.target.tool.read_only):
            what = "is being previewed" if call.is_preview else "is declared as a read"
            raise _denied(target, f"it changes something, and {call.row.subject} {what}")


def undeclared_by(parent: Call, target: Target) -> str:
    """The toolkit whose `calls` leave the tool out, if there is one."""
    paths = (target.path, f"{target.entry.configuration.toolkit}.{target.tool.name}")
    for call in parent.lineage:
        assert call.target is not None
        if not any(map(call.target.entry.offer.calls.match, paths)):
            return call.target.entry.configuration.toolkit
        # A composite tool's caller counts too, or it could call anything through a script.
        if not call.target.tool.composite:
            break
    return ""


def _denied(target: Target, why: str) -> Refusal:
    return Refusal(ErrorCode.DENIED, f"{target.path} has not run: {why}.")
