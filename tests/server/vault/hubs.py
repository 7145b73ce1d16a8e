"""What the vault's tests share."""

from pathlib import Path

HUB = Path(__file__).parent / "plugins" / "hub.py"


def naming(provider, **more):
    """Settings for the toolkit `source`."""
    return {"auth": {"type": "user", "provider": provider}, **more}


def failure(crib, tool="hub.token", **arguments):
    result = crib.tools.call(tool, arguments)
    assert not result.success
    return result.error_code, result.error


def status(crib, provider="forge"):
    return next(each.status for each in crib.connections.list() if each.provider == provider)
