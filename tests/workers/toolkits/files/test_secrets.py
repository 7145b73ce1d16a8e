"""Secret files are kept from every tool."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workers.toolkits.files.calling import configured, lay_out, snapshot
from toolcrib_worker import ConfigError
from toolcrib_worker.toolkits.files._secrets import Secrets

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "b3Bl" * 16 + "\n"
NAMES = [
    *(".env", "app/.ENV", ".env.production", "prod.env", ".env.bak", ".env~", ".env."),
    *("id_ed25519", "tls/Server.KEY", "a.pem", ".ssh/config", "me/.aws/sso/cache/a.json"),
    *(".netrc", ".pgpass", ".git/config", "terraform.tfstate.backup", "toolcrib.yaml"),
]
CALLS = [
    ("read", {}),
    ("read", {"encoding": "base64"}),
    ("stream", {}),
    ("list", {}),
    ("search", {"pattern": "e"}),
    ("write", {"content": "x", "mode": "append"}),
    ("write", {"content": "x", "mode": "overwrite"}),
]


async def assert_hidden(tools, root, *paths):
    before = snapshot(root)
    for path in paths:
        for tool, arguments in CALLS:
            result = await tools.failure(tool, path=path, **arguments)
            assert result.error_code == "DENIED" and "unhide" in result.error
    assert snapshot(root) == before
    assert await tools.paths("search", pattern="e") == []


async def test_well_known_names_are_hidden_from_every_tool(root):
    lay_out(root, dict.fromkeys(NAMES, "secret"))
    async with configured(root, skip_folders=[]) as tools:
        await assert_hidden(tools, root, *NAMES, "app/../.env", f"{root}/.env")
        listed = await tools.data("list", recursive=True)
        assert {entry["type"] for entry in listed["entries"]} == {"folder"}
        assert "skipped" not in listed
        for name in NAMES:
            assert (await tools.failure("delete", path=name)).error_code == "DENIED"


async def test_a_secret_that_is_not_there_is_refused_alike_and_cannot_be_made(tools, root):
    await assert_hidden(tools, root, ".env")
    result = await tools.failure("write", path="new/.ssh/authorized_keys", content="x")
    assert result.error_code == "DENIED" and snapshot(root) == {}


async def test_a_private_key_is_hidden_under_any_name(tools, root):
    as_json = '{"private_key": "' + KEY.replace("\n", "\\n") + '"}'
    lay_out(root, {"deploy": KEY, "account.json": as_json, "saved.txt": KEY.encode("utf-16")})
    await assert_hidden(tools, root, "deploy", "account.json", "saved.txt")
    assert await tools.paths() == []


async def test_links_to_a_secret_are_refused(tools, root):
    lay_out(root, {"d/.env": "secret", ".ssh/config": "secret"})
    (root / "soft").symlink_to("d/.env")
    (root / "twice").symlink_to("soft")
    (root / "folder").symlink_to(".ssh")
    (root / "hard").hardlink_to(root / "d/.env")
    await assert_hidden(tools, root, "soft", "twice", "folder/config", "hard")
    assert (await tools.data("delete", path="soft"))["deleted"] == 1


async def test_a_folder_that_holds_a_secret_is_not_deleted_even_in_part(tools, root):
    lay_out(root, {"d/a": "", "d/e/.env": "secret", "d/z": ""})
    before = snapshot(root)
    assert (await tools.failure("delete", path="d", recursive=True)).error_code == "DENIED"
    assert snapshot(root) == before


async def test_files_that_only_resemble_secrets_stay(tools, root):
    names = [".env.example", "credentials/a.md", "environment.md", "id_rsa.pub", "keys.py"]
    lay_out(root, dict.fromkeys(names, "It starts with -----BEGIN PRIVATE KEY-----\nand so on."))
    assert await tools.paths("search", pattern="starts") == names


async def test_the_operator_can_list_what_may_be_used(root):
    lay_out(root, {"d/.env.test": "e", "d/.env": "e", "fixtures/signing": KEY})
    async with configured(root, unhide=[".env.test", "fixtures/**"]) as tools:
        found = await tools.paths("search", pattern="E", ignore_case=True, names_only=True)
        assert found == ["d/.env.test", "fixtures/signing"]
        await tools.data("write", path="d/.env.test", content="x", mode="overwrite")
        assert await tools.text("d/.env.test") == "x"
    with pytest.raises(ConfigError, match="relative to the root"):
        async with configured(root, unhide=["/srv/.env"]):
            pass


@given(st.lists(st.text(min_size=1), max_size=3), st.sampled_from(NAMES), st.randoms())
def test_a_secret_name_is_hidden_in_any_folder_and_letter_case(folders, name, random):
    spelled = "".join(random.choice([letter.lower(), letter.upper()]) for letter in name)
    assert Secrets(-1, [], []).hides_path([*folders, *spelled.split("/")])
