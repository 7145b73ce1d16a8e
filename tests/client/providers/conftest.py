import os

import pytest

from tests.support.scripted import ScriptedModel


@pytest.fixture(scope="session")
def crib(gateway, key):
    with gateway.client(key, on_approval=None) as opened:
        yield opened


@pytest.fixture(scope="session")
def tools(crib):
    return [tool for tool in crib.tools.list() if tool.toolkit == "exported"]


@pytest.fixture
def model(monkeypatch):
    """A scripted server, which is where each provider's SDK sends its requests."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ScriptedModel() as started:
        for provider in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI"):
            monkeypatch.setenv(f"{provider}_BASE_URL", started.url)
        for provider in ("OPENAI", "ANTHROPIC", "GEMINI"):
            monkeypatch.setenv(f"{provider}_API_KEY", "scripted")
        yield started
