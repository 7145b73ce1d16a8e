"""A gateway with the books plugin and scripts, and the file that shows each write."""

from pathlib import Path

from tests.support.waiting import eventually

PLUGIN = Path(__file__).parent / "plugins" / "books.py"
KEY = "ledger-key-5c1f9e"


class Books:
    def __init__(self, folder):
        self.folder = folder
        settings = {"folder": str(folder), "key": KEY}
        self.toolkits = [{"toolkit": "ledger", "config": settings}, {"toolkit": "code"}]

    @property
    def lines(self):
        file = self.folder / "lines"
        return file.read_text().split() if file.exists() else []

    def clear(self):
        for file in self.folder.iterdir():
            file.unlink()

    def hold(self, name):
        (self.folder / f"hold-{name}").touch()

    def reached(self, name):
        eventually((self.folder / f"at-{name}").exists)

    def let_go(self, name):
        (self.folder / f"hold-{name}").unlink()
