"""Facts that a client carries for us, so that any replica can take its next request."""

import base64
from typing import Any

import orjson

from toolcrib_server.store.sealing import Sealer, SealError


def seal(sealer: Sealer, facts: list[Any], bound_to: str) -> str:
    return _text(sealer.seal(orjson.dumps(facts), f"tokens/{bound_to}"))


def unseal(sealer: Sealer, token: str, bound_to: str) -> list[Any] | None:
    """None if it was changed, or is bound to something else."""
    try:
        sealed = base64.urlsafe_b64decode(token + "==")
        facts: list[Any] = orjson.loads(sealer.open(sealed, f"tokens/{bound_to}"))
    except (ValueError, SealError):
        return None
    return facts if _text(sealed) == token else None  # The decoder takes several spellings.


def _text(sealed: bytes) -> str:
    return base64.urlsafe_b64encode(sealed).decode().rstrip("=")
