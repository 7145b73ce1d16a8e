"""What a command is granted beside the files that it names."""

import pytest

from toolcrib_worker._host.programs import code_for


@pytest.fixture
def lay(tmp_path):
    def lay(files):
        for name, text in files.items():
            (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if text.startswith("->"):
                file.symlink_to(text[2:])
            else:
                file.write_text(text)
                file.chmod(0o755 if text.startswith(("#!", "ELF")) else 0o644)

    return lay


def readable(root, word, search=""):
    granted = list(code_for(root / word, str(root / search)))
    files = (file for file in root.rglob("*") if not file.is_dir())
    return {str(f.relative_to(root)) for f in files if any(map(f.is_relative_to, granted))}


def test_a_launcher_brings_its_installation_and_its_interpreters(tmp_path, lay):
    code = {
        "nvm/bin/npx": "->../lib/node_modules/npm/npx-cli.js",
        "nvm/lib/node_modules/npm/npx-cli.js": "#!/usr/bin/env -S node --flag",
        "other/bin/node": "ELF",
    }
    lay(code | {"nvm/etc/npmrc": "token", "other/bin/mine": "ELF"})
    assert readable(tmp_path, "nvm/bin/npx", "other/bin") == set(code)


def test_a_virtual_environment_brings_its_base_and_nothing_around_it(tmp_path, lay):
    code = {
        "app/.venv/bin/serve": f"#!{tmp_path}/app/.venv/bin/python",
        "app/.venv/bin/python": f"->{tmp_path}/local/bin/python3",
        "app/.venv/pyvenv.cfg": "",
        "local/bin/python3": "ELF",
        "local/lib/python3.12/os.py": "",
    }
    lay(code | {"app/.env": "key", "local/share/keyrings/login": "key"})
    assert readable(tmp_path, "app/.venv/bin/serve") == set(code)


def test_a_script_brings_the_code_beside_it_and_no_other_files(tmp_path, lay):
    python = dict.fromkeys(["server.py", "helper.py", "package/__init__.py"], "")
    names = ["dist/index.js", "dist/tools/a.js", "node_modules/b/c.js", "package.json"]
    javascript = {f"js/{name}": "" for name in names}
    lay(python | javascript | {".env": "", "js/.env": "", "projects/a.py": "", "x.py": "->.env"})
    assert readable(tmp_path, "server.py") == set(python)
    assert readable(tmp_path, "js/dist/index.js") == set(javascript)


def test_a_first_line_cannot_name_a_file_that_is_no_program(tmp_path, lay):
    lay({"run": f"#!{tmp_path}/key", "key": "secret", "loop": "->loop"})
    assert (readable(tmp_path, "run"), readable(tmp_path, "loop")) == ({"run"}, set())
