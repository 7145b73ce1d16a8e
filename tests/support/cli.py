"""The command line, run in the tests' own process."""

import io
import json
import re
import sys
from dataclasses import dataclass

import pytest

from toolcrib._cli import main


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def table(self):
        return [re.split(" {2,}", line) for line in self.out.splitlines()]


@pytest.fixture
def run_toolcrib(monkeypatch, capsys):
    """Runs a command. An exception that a user would see as a traceback fails the test."""
    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")

    def run(*arguments, stdin="\n"):
        monkeypatch.setattr(sys, "argv", ["toolcrib", *arguments])
        monkeypatch.setattr(sys, "stdin", stdin and io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as ended:
            main()
        return Run(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def cli(run_toolcrib, gateway, cli_key, monkeypatch):
    """Runs a command against `gateway`, as the holder of the module's `cli_key`."""
    monkeypatch.setenv("TOOLCRIB_URL", gateway.address)
    monkeypatch.setenv("TOOLCRIB_KEY", cli_key)
    return run_toolcrib
