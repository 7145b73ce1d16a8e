import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.certificates import Authority
from toolcrib import Client, InvalidRequestError, Tls
from toolcrib._process.pem import ClientFiles, blocks
from toolcrib._process.tls import with_defaults

BLOCK = b"-----BEGIN CERTIFICATE-----\nAAAA\nBBBB\n-----END CERTIFICATE-----\n"


@given(st.binary(max_size=40), st.binary(max_size=40), st.sampled_from([b"\n", b"\r\n", b" \n  "]))
def test_a_block_is_found_whatever_surrounds_it(before, after, newline):
    text = before + BLOCK.replace(b"\n", newline) + after
    assert blocks(text, b"CERTIFICATE") == [BLOCK]
    assert blocks(text, b"PRIVATE KEY") == []


def test_files_are_read_as_people_save_them(tmp_path):
    authority = Authority(tmp_path)
    pair = authority.issue()
    clean = ClientFiles(Tls(ca=authority.file, **vars(pair)))
    both = tmp_path / "both.pem"
    both.write_bytes(pair.key.read_bytes() + pair.cert.read_bytes())
    for path in (both, authority.file):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    saved = ClientFiles(Tls(ca=authority.file, cert=both))
    assert (saved.roots, saved.identity) == (clean.roots, clean.identity)


def test_a_key_given_in_place_of_its_path_is_not_repeated(tmp_path):
    pair = Authority(tmp_path).issue()
    tls = Tls(cert=pair.cert, key=pair.key.read_text())
    with pytest.raises(
        InvalidRequestError, match=r"^Give the path of the key's file, not its text.$"
    ):
        Client("https://127.0.0.1:1", "key", session=False, tls=tls).toolkits.list()


def test_a_certificate_argument_does_not_pair_with_the_environments_key(monkeypatch):
    for name in ("CA", "CERT", "KEY"):
        monkeypatch.setenv(f"TOOLCRIB_TLS_{name}", name)
    assert with_defaults(None) == Tls(ca="CA", cert="CERT", key="KEY")
    assert with_defaults(Tls(cert="own")) == Tls(ca="CA", cert="own")
