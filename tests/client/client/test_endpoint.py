"""Finding the gateway and the key. Nothing here connects."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib import AuthenticationError, InvalidRequestError, Tls, UnavailableError
from toolcrib._client.endpoint import Endpoint, Locator, parse_address
from toolcrib._protocol.channel import channel_options


@pytest.fixture
def data_dir(tmp_path):
    (tmp_path / "address").write_text("0.0.0.0:9000\n")
    (tmp_path / "admin.key").write_text("admin-key\n")
    return tmp_path


@pytest.mark.parametrize(
    ("text", "address"),
    [
        (" LocalHost:80\n", "localhost:80"),
        ("localhost", "localhost:7411"),
        (":9000", "127.0.0.1:9000"),
        ("grpc://crib.example/", "crib.example:7411"),
        ("http://gateway:7411", "gateway:7411"),
        ("[::1]", "[::1]:7411"),
        ("unix:/run/Crib.sock", "unix:/run/Crib.sock"),
    ],
)
def test_an_address_is_read_as_people_write_it(text, address):
    assert parse_address(text) == address


@pytest.mark.parametrize(
    "text", ["", "secret", "a:0", "a:65536", "::1", "a.b/secret", "me:secret@a.b", "unix:"]
)
def test_a_bad_address_is_refused_without_being_repeated(text):
    with pytest.raises(InvalidRequestError, match="Write HOST:PORT") as caught:
        parse_address(text)
    assert "secret" not in str(caught.value)


def test_a_request_for_tls_is_never_served_in_the_clear():
    assert parse_address("HTTPS://Crib.example/") == "https://crib.example:443"
    assert parse_address("grpcs://[::1]:7411") == "https://[::1]:7411"
    with pytest.raises(InvalidRequestError, match="starts with https://"):
        Locator("crib.example:7411", "key", None, Tls())


@given(
    st.lists(st.sampled_from([*"a.:/[] 09é\n", "::1", "grpc://", "https://", "unix:"]), max_size=6)
)
def test_any_text_is_refused_or_becomes_an_address_that_reads_as_itself(parts):
    try:
        address = parse_address("".join(parts))
    except InvalidRequestError:
        return
    assert parse_address(address) == address
    assert address.startswith("unix:") or 0 < int(address.rpartition(":")[2]) < 65536


def test_arguments_win_over_the_environment_which_wins_over_files(monkeypatch, data_dir):
    monkeypatch.setenv("TOOLCRIB_DATA_DIR", str(data_dir))
    assert Locator(None, None, None).locate() == Endpoint("127.0.0.1:9000", "admin-key")
    monkeypatch.setenv("TOOLCRIB_KEY", "env-key")
    assert Locator(None, None, None).locate() == Endpoint("127.0.0.1:9000", "env-key")
    monkeypatch.setenv("TOOLCRIB_URL", ":9001")
    assert Locator(None, None, None).locate() == Endpoint("127.0.0.1:9001", "env-key")
    assert Locator(None, None, data_dir).locate() == Endpoint("127.0.0.1:9000", "env-key")
    assert Locator(":9002", "own-key", None).locate() == Endpoint("127.0.0.1:9002", "own-key")


def test_the_local_admin_key_goes_to_the_local_gateway_alone(data_dir):
    assert Locator("localhost:9000", None, data_dir).locate().address == "127.0.0.1:9000"
    for other in ("127.0.0.1:9001", "crib.example:9000"):
        with pytest.raises(AuthenticationError, match="There is no key"):
            Locator(other, None, data_dir).locate()


def test_an_empty_key_does_not_fall_back_to_the_admins(monkeypatch, data_dir):
    monkeypatch.setenv("TOOLCRIB_KEY", "")
    with pytest.raises(AuthenticationError, match="TOOLCRIB_KEY is empty"):
        Locator(None, None, data_dir)


@pytest.mark.parametrize(
    ("key", "fault"), [("secret\n", "line break"), ("secreté", "ASCII"), ("secret" * 1001, "long")]
)
def test_a_key_that_cannot_be_sent_is_refused_without_being_repeated(key, fault):
    with pytest.raises(AuthenticationError, match=fault) as caught:
        Locator(None, key, None)
    assert "secret" not in str(caught.value)


def test_without_a_gateway_the_error_says_how_to_start_one(tmp_path):
    with pytest.raises(UnavailableError, match="toolcrib serve"):
        Locator(None, None, tmp_path).locate()


@pytest.mark.parametrize(
    ("address", "proxied"),
    [("127.0.0.1:1", 0), ("[::1]:1", 0), ("localhost:1", 0), ("unix:x", 0), ("crib.example:1", 1)],
)
def test_only_a_remote_channel_may_use_http_proxy(address, proxied):
    assert dict(channel_options(address))["grpc.enable_http_proxy"] == proxied
