"""Every ```python block of the README and the docs runs, and every link between pages leads on.

A page's blocks run in order as one program, as a new admin of a real gateway, with TOOLCRIB_URL,
TOOLCRIB_KEY and DATABASE_URL set. A block whose first line is `# NAME.py` is a plugin file instead:
the page's gateway loads it, and later blocks can import it. A ```yaml block whose first line is
`# toolcrib.yaml for this page` holds that gateway's settings.

The `toolcrib` commands of the other blocks and of the prose are parsed but not run, and each
```yaml block of settings is loaded.
"""

import re
import shlex
import subprocess
import sys
import textwrap
import uuid
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path

import pytest
import typer
import yaml

from tests.support.demo import environment
from toolcrib._cli.app import build
from toolcrib_server.settings.load import load_settings
from toolcrib_worker.testing import LocalGateway

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
_PLUGIN = re.compile(r"# (\w+)\.py\n")
_SETTINGS = "# toolcrib.yaml for this page\n"
_LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]+))?\)")
# At a line's start, or after `$(`, ` -- `, a variable's value or Compose's service.
_COMMAND = re.compile(r"(?:^|\$\(| -- |=\S+ |exec \w+ )toolcrib (.+)", re.MULTILINE)
_MENTION = re.compile(r"`(?:\w+=\S+ )?toolcrib (?![A-Z])([^`]+)`")
_FOREIGN_YAML = ("apiVersion:", "scrape_configs:")

SHOP = """
CREATE TABLE customers (id serial PRIMARY KEY, name text NOT NULL, email text);
CREATE TABLE orders (
    id serial PRIMARY KEY,
    customer_id integer NOT NULL REFERENCES customers,
    total numeric(10, 2) NOT NULL,
    status text NOT NULL DEFAULT 'open'
);
INSERT INTO customers (name, email) VALUES ('Ana', 'ana@example.com'), ('Bo', 'bo@example.com');
INSERT INTO orders (customer_id, total, status)
VALUES (1, 19.90, 'paid'), (1, 5.00, 'open'), (2, 120.00, 'open');
"""

# Compiled under the page's name, so that a traceback shows the page's own lines.
_RUN = "import sys; exec(compile(sys.stdin.read(), sys.argv.pop(), 'exec'))"


def split(text):
    """A page's program, with each line at its number on the page, and its plugin files."""
    program, plugins = "", {}
    for block in _BLOCK.finditer(text):
        if block[2] == "python":
            code = textwrap.dedent(block[3])
            if plugin := _PLUGIN.match(code):
                plugins[f"{plugin[1]}.py"] = code
                # A gateway serves on without a plugin that fails to load; an import does not.
                code = f"__import__({plugin[1]!r})\n"
            program += "\n" * (text.count("\n", 0, block.start(3)) - program.count("\n")) + code
    return program, plugins


def blocks(text, language):
    return [textwrap.dedent(block[3]) for block in _BLOCK.finditer(text) if block[2] == language]


def settings_in(text):
    return yaml.safe_load("".join(b for b in blocks(text, "yaml") if b.startswith(_SETTINGS)))


def first_command(line):
    words = shlex.shlex(line, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    return list(takewhile(lambda word: word not in ("|", ">", "<", ")", "&&"), words))


def commands_in(text):
    """The arguments of each `toolcrib` command. Prose may leave some out, so it gets `--help`."""
    script = "".join(blocks(text, "sh")).replace("\\\n", " ")
    whole = [first_command(line) for line in _COMMAND.findall(script)]
    mentions = _MENTION.findall(_BLOCK.sub("", text))
    return whole + [[*re.sub(r"[][]", "", each).split(), "--help"] for each in mentions]


def disarmed(command):
    command.callback = None
    for each in getattr(command, "commands", {}).values():
        disarmed(each)
    return command


def prose(page):
    return _BLOCK.sub("", page.read_text("utf-8"))


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.fixture(scope="module")
def plain_gateway():
    """Without the tests' plugins, as a reader's gateway is."""
    with LocalGateway() as started:
        yield started


@pytest.fixture(scope="module")
def complaint():
    """What the real command line's parser says against some arguments. It runs nothing."""
    command = disarmed(typer.main.get_command(build()))

    def parse(arguments):
        try:
            command.main(arguments, prog_name="toolcrib", standalone_mode=False)
        except Exception as error:
            return f"toolcrib {shlex.join(arguments)}: {error}"
        return None

    return parse


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=name_of
)
def test_the_examples_run(page, request, database, tmp_path):
    program, plugins = split(page.read_text("utf-8"))
    config = settings_in(page.read_text("utf-8"))
    assert program, "A block must open with ```python alone, and close at the same indentation."
    database.run(SHOP)
    for name, code in plugins.items():
        (tmp_path / name).write_text(code, "utf-8")
    with ExitStack() as stack:
        if plugins or config:
            files = [tmp_path / name for name in plugins]
            gateway = stack.enter_context(LocalGateway(plugins=files, config=config))
        else:
            gateway = request.getfixturevalue("plain_gateway")
        key = gateway.add_user(f"reader-{uuid.uuid4().hex}", "admin")
        done = subprocess.run(
            [sys.executable, "-c", _RUN, page],
            input=program,
            cwd=tmp_path,
            env=environment(gateway, database, key),
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, f"{done.stdout}{done.stderr}\n{gateway.log}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_and_their_options_exist(page, complaint):
    assert list(filter(None, map(complaint, commands_in(page.read_text("utf-8"))))) == []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```yaml" in page.read_text("utf-8")], ids=name_of
)
def test_settings_load(page, tmp_path, monkeypatch):
    file = tmp_path / "toolcrib.yaml"
    for block in blocks(page.read_text("utf-8"), "yaml"):
        if not block.startswith(_FOREIGN_YAML):
            for variable in re.findall(r"\$\{(\w+)", block):
                scheme = "https" if "WEBHOOK" in variable else "postgresql"
                monkeypatch.setenv(variable, f"{scheme}://localhost/shop")
            file.write_text(block, "utf-8")
            load_settings(file, {})


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in _LINK.findall(prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)$", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_page_is_in_an_index():
    indexes = [ROOT / "README.md", ROOT / "docs" / "reference" / "README.md"]
    linked = {index.parent / path for index in indexes for path, _ in _LINK.findall(prose(index))}
    assert set(PAGES[1:]) - linked == set()


def test_blocks_keep_their_line_numbers_and_plugins_are_set_apart():
    page = "```python\n# notes.py\na = 1\n```\n```sh\nb\n```\n- item\n  ```python\n  c = 2\n  ```\n"
    program, plugins = split(page)
    assert program.splitlines() == ["", "__import__('notes')", *[""] * 7, "c = 2"]
    assert plugins == {"notes.py": "# notes.py\na = 1\n"}


@pytest.mark.parametrize(
    "page",
    [
        "```sh\ntoolcrib users add ana   # It needs a role.\n```",
        '```sh\nexport A="$(toolcrib hosts ad lab)"\n```',
        "```sh\nA=b toolcrib serve \\\n  --no-such-option\n```",
        "Run `toolcrib approvals list [--everything]`.",
        "Run `toolcrib store\nreseel`.",
    ],
)
def test_a_wrong_command_is_noticed(page, complaint):
    (command,) = commands_in(page)
    assert complaint(command)
