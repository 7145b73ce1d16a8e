import os
import pty
import subprocess
import sys
import termios
from contextlib import ExitStack

import pytest

from tests.support.waiting import eventually


@pytest.fixture(scope="session")
def cli_key(gateway):
    """What the command line configures is saved, so it has a user of its own."""
    return gateway.add_user("cli-tests", "admin")


@pytest.fixture
def start(gateway, key):
    with ExitStack() as stack:

        def run(*arguments, key=key, **streams):
            where = {"TOOLCRIB_URL": gateway.address, "TOOLCRIB_KEY": key}
            process = subprocess.Popen(
                [sys.executable, "-m", "toolcrib", *arguments],
                env={**os.environ, **where, "TERM": "xterm", "COLUMNS": "60"},
                start_new_session=True,  # Away from the terminal that runs the tests.
                **streams,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield run


class Terminal:
    def __init__(self):
        self._ours, self._theirs = pty.openpty()
        self.streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._theirs)
        self._shown = b""
        os.set_blocking(self._ours, False)

    def screen(self):
        try:
            while True:
                self._shown += os.read(self._ours, 4096)
        except BlockingIOError:
            return self._shown.decode(errors="replace")

    def wait_for(self, text):
        eventually(lambda: text in self.screen())

    def wait_for_echo_to_stop(self):
        eventually(lambda: not termios.tcgetattr(self._theirs)[3] & termios.ECHO)

    def type(self, line):
        os.write(self._ours, f"{line}\n".encode())

    def close(self):
        os.close(self._ours)
        os.close(self._theirs)


@pytest.fixture
def terminal():
    yield (opened := Terminal())
    opened.close()
