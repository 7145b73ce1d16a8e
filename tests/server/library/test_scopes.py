"""Who sees and changes what, through a real gateway."""

import uuid

import pytest

from toolcrib import (
    AsyncClient,
    InvalidRequestError,
    LimitError,
    NotFoundError,
    PermissionDeniedError,
    Resource,
)
from toolcrib._protocol.limits import MIB


def found(crib, query, **options):
    return [match.name for match in crib.resources.search(query, **options)]


def test_text_bytes_and_metadata_come_back_unchanged(crib):
    metadata = {"id": 9007199254740993, "tags": ["é", None]}
    crib.resources.add("a.md", "caf\u00e9\r\n\0", description="About.", metadata=metadata)
    crib.resources.add("b.png", bytes(range(256)))
    crib.resources.add("empty", b"")
    text, image, empty = (crib.resources.get(name) for name in ("a.md", "b.png", "empty"))
    assert (text.content, text.size, text.metadata) == ("caf\u00e9\r\n\0", 8, metadata)
    assert (text.mime_type, text.description, text.scope) == ("text/markdown", "About.", "session")
    assert (image.content, image.mime_type, image.binary) == (bytes(range(256)), "image/png", True)
    assert empty.content == b""


def test_another_user_and_another_session_see_nothing(gateway, key, new_key, crib):
    crib.resources.add("kept", "walrus", scope="user")
    crib.resources.add("attached", "walrus")
    with gateway.client(key) as same, gateway.client(new_key()) as other:
        assert found(same, "walrus") == ["kept"]
        assert found(other, "walrus") == other.resources.list() == []
        with pytest.raises(NotFoundError) as refused:
            other.resources.get("kept")
        assert "Did you mean" not in str(refused.value)
        assert not other.resources.remove("kept")


def test_a_session_hides_the_users_until_its_own_is_removed(crib):
    crib.resources.add("plan", "old walrus", scope="user")
    crib.resources.add("plan", "new otter")
    assert [(r.name, r.scope) for r in crib.resources.list()] == [("plan", "session")]
    assert (found(crib, "walrus"), found(crib, "otter")) == ([], ["plan"])
    assert crib.resources.remove("plan")
    assert crib.resources.get("plan").content == "old walrus"


def test_a_session_that_does_not_inherit_sees_its_own_alone(crib):
    crib.resources.add("kept", "x", scope="user")
    crib.resources.add("outer", "x")
    with crib.session() as inner, crib.session(inherit=False) as turn:
        turn.resources.add("upload", "x")
        assert [r.name for r in turn.resources.list()] == ["upload"]
        assert [r.name for r in inner.resources.list()] == ["kept", "outer"]


def test_an_admin_shares_and_the_name_is_then_reserved(gateway, new_key, crib):
    name = uuid.uuid4().hex
    with gateway.client(new_key("agent")) as agent:
        agent.prompts.add(name, "mine")
        with pytest.raises(PermissionDeniedError):
            agent.prompts.add(name, "x", scope="operator")
        crib.prompts.add(name, "shared", scope="operator")
        try:
            assert agent.prompts.render(name) == "shared"
            with pytest.raises(InvalidRequestError, match="operator's"):
                agent.prompts.add(name, "mine again")
            with pytest.raises(PermissionDeniedError):
                agent.prompts.remove(name, scope="operator")
            assert not crib.prompts.remove(name)
        finally:
            assert crib.prompts.remove(name, scope="operator")
        assert agent.prompts.render(name) == "mine"


def test_search_ranks_content_and_metadata_and_follows_changes(crib):
    long = "Nothing here. " * 20_000 + "Refunds take five days. " + "More of it. " * 50
    crib.resources.add("handbook", long)
    crib.resources.add("policies/refunds.md", "Money goes back to the card.")
    crib.resources.add("scan.pdf", b"refund", metadata={"owner": {"team": ["Finance"]}})
    best, second = crib.resources.search("refund")
    assert (best.name, second.name) == ("policies/refunds.md", "handbook")
    assert "Refunds take five days." in second.excerpt
    assert found(crib, "finance") == ["scan.pdf"]
    assert found(crib, "refund", prefix="hand", limit=1) == ["handbook"]
    crib.resources.add("handbook", "Rewritten.", replace=True)
    crib.resources.remove("policies/refunds.md")
    assert (found(crib, "refund"), found(crib, "rewritten")) == ([], ["handbook"])


@pytest.mark.parametrize("kind", ["resources", "prompts"])
@pytest.mark.parametrize("scope", ["session", "user"])
def test_a_name_in_use_is_refused_unless_equal_or_replaced_on_purpose(crib, kind, scope):
    group = getattr(crib, kind)
    for _ in range(2):
        group.add("taken", "first", metadata={"n": 1}, scope=scope)
    before = group.get("taken")
    for text, metadata in [("second", {"n": 1}), ("first", {}), ("first", {"n": True})]:
        with pytest.raises(InvalidRequestError, match=r'"taken".*replace=True.*another name'):
            group.add("taken", text, metadata=metadata, scope=scope)
    assert group.get("taken") == before
    group.add("taken", "second", scope=scope, replace=True)
    assert group.get("taken").metadata == {}
    assert group.remove("taken", scope=scope)


def test_one_request_cannot_give_two_resources_one_name(crib):
    with pytest.raises(InvalidRequestError, match="Rename one"):
        crib.resources.add_many([Resource("é", "a"), Resource("e\u0301", "b")], replace=True)
    assert crib.resources.list() == []


def test_many_are_added_in_batches_and_listed_across_pages(crib):
    names = [f"n/{n:04}" for n in range(1200)]
    crib.resources.add_many(Resource(name, f"word{name[2:]}x") for name in reversed(names))
    assert [each.name for each in crib.resources.list("n/")] == names
    assert found(crib, "word0777x") == ["n/0777"]


def test_a_missing_name_suggests_a_near_one_and_accents_match_either_way(crib):
    crib.resources.add("cafe\u0301.md", "x")
    assert crib.resources.get("caf\u00e9.md").content == "x"
    with pytest.raises(NotFoundError, match="Did you mean"):
        crib.resources.get("cafe.md\0")


@pytest.mark.parametrize(
    ("bad", "error", "words"),
    [
        (Resource("", "x"), InvalidRequestError, "1 to 512 bytes"),
        (Resource("a\0b", "x"), InvalidRequestError, "control"),
        (Resource("é" * 257, "x"), InvalidRequestError, "512"),
        (Resource("a", 3), InvalidRequestError, "str or bytes"),
        (Resource("a", "\ud800"), InvalidRequestError, "Unicode"),
        (Resource("a", "x", mime_type="a/b\r\nX: y"), InvalidRequestError, "mime_type"),
        (Resource("a", "x", metadata=[1]), InvalidRequestError, "JSON object"),
        (Resource("a", "x", metadata={"k": "v" * 8192}), LimitError, "8 KiB"),
        (Resource("a", "x", description="d" * 2001), LimitError, "2,000"),
        (Resource("a", bytes(8 * MIB + 1)), LimitError, "8 MiB"),
    ],
)
def test_a_bad_resource_is_refused_with_its_whole_batch(crib, bad, error, words):
    with pytest.raises(error, match=words):
        crib.resources.add_many([Resource("good", "x"), bad])
    assert crib.resources.list() == []


def test_a_bad_scope_limit_or_template_is_refused(gateway, key, crib):
    with pytest.raises(InvalidRequestError, match="scope must be"):
        crib.resources.add("a", "x", scope="everyone")
    with pytest.raises(InvalidRequestError, match="1 to 100"):
        crib.resources.search("a", limit=101)
    with pytest.raises(LimitError, match="101 slots"):
        crib.prompts.add("a", "".join("{{s" + str(n) + "}}" for n in range(101)))
    with gateway.client(key, session=False) as plain:
        with pytest.raises(InvalidRequestError, match="no session"):
            plain.resources.add("a", "x", scope="session")
        assert plain.resources.add("a", "x").scope == "user"


async def test_the_async_client_has_the_same_methods(gateway, key):
    async with AsyncClient(gateway.address, key=key) as crib:
        await crib.resources.add("a", "walrus")
        assert [match.name for match in await crib.resources.search("walrus")] == ["a"]
        assert (await crib.prompts.add("p", "{{b}} {{a}} {{b}}")).slots == ["b", "a"]
        assert (await crib.prompts.get("p")).template == "{{b}} {{a}} {{b}}"
        assert await crib.prompts.render("p", {"a": 2**70, "b": "x"}) == f"x {2**70} x"
        with pytest.raises(InvalidRequestError, match='needs a value for "b"'):
            await crib.prompts.render("p", {"a": 1})
