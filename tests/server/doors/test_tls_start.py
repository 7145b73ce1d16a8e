"""What stops a start. Nothing here listens."""

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.certificates import Authority
from toolcrib import Tls
from toolcrib._protocol.errors import StartupError
from toolcrib_server.datadir import DataDir
from toolcrib_server.doors.tls import ListenerTls
from toolcrib_server.settings.load import load_settings
from toolcrib_server.settings.model import Settings, TlsFiles
from toolcrib_worker._host.tunnels import tls_for

FILES = {"cert": "a.pem", "key": "a.key"}


@pytest.mark.parametrize("address", ["0.0.0.0:7411", "[::]:7411", "crib.example:7411"])
@pytest.mark.parametrize(
    ("listener", "section", "other"),
    [
        ("listen", "tls", "worker_tls"),
        ("http", "tls", "worker_tls"),
        ("worker_listen", "worker_tls", "tls"),
    ],
)
def test_a_listener_beyond_loopback_needs_its_own_tls(address, listener, section, other):
    with pytest.raises(StartupError, match=f"^{listener}: .*`{section}: .*--allow-plaintext"):
        Settings.model_validate({listener: address, other: FILES}).refuse_plaintext()
    Settings.model_validate({listener: address, section: FILES}).refuse_plaintext()
    Settings.model_validate({listener: "127.0.0.1:7411"}).refuse_plaintext()


def test_a_host_goes_beyond_loopback_only_with_tls_or_leave():
    assert tls_for(["127.0.0.1:7413"], Tls(), allow_plaintext=False) is None
    assert tls_for(["crib.example:7413"], Tls(), allow_plaintext=True) is None
    assert tls_for(["https://crib.example:7413"], Tls(ca="a"), allow_plaintext=False).ca == "a"
    for gateways, given, complaint in [
        (["localhost:7413", "crib.example:7413"], Tls(), "--allow-plaintext"),
        (["localhost:7413"], Tls(ca="a"), "start with https://"),
        (["https://localhost:7413", "localhost:7414"], Tls(), "start with https://"),
    ]:
        with pytest.raises(StartupError, match=complaint):
            tls_for(gateways, given, allow_plaintext=False)


def test_paths_are_read_from_the_settings_folder(tmp_path):
    (tmp_path / "toolcrib.yaml").write_text("TLS: {cert: a.pem, Key: keys/a.key}")
    settings, _ = load_settings(tmp_path / "toolcrib.yaml", {})
    assert settings.tls == TlsFiles(cert=f"{tmp_path}/a.pem", key=f"{tmp_path}/keys/a.key")


def test_a_file_that_cannot_serve_is_named_with_the_remedy(tmp_path):
    authority = Authority(tmp_path)
    good = authority.issue()
    damaged = tmp_path / "damaged.key"
    damaged.write_text("-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n")
    for changes, complaint in [
        ({"key": tmp_path / "absent"}, "Cannot read the key .*absent: No such file"),
        ({"cert": tmp_path}, "Cannot read the certificate .*: Is a directory"),
        ({"cert": good.key}, "holds no valid PEM certificate"),
        ({"client_ca": good.key}, "client CA file .* holds no valid PEM certificate"),
        ({"key": good.cert}, "holds no PEM private key"),
        ({"key": damaged}, "Cannot use the key .*damaged.key"),
        ({"key": authority.issue().key}, "does not belong to the first certificate"),
        (vars(authority.issue(password=b"x")), "is encrypted. .*openssl pkey"),
        (vars(authority.issue(password=b"x", form="TraditionalOpenSSL")), "is encrypted"),
        (vars(authority.issue(days=-1)), "expired on .* Renew it"),
        (vars(authority.issue(key=ec.generate_private_key(ec.SECP521R1()))), "RSA, P-256 or P-384"),
    ]:
        files = TlsFiles(**{name: str(path) for name, path in (vars(good) | changes).items()})
        with pytest.raises(StartupError, match=f"^worker_tls: .*{complaint}"):
            ListenerTls(files, "worker_tls")


@pytest.mark.parametrize("name", ["short", "long" * 30])
def test_the_local_sockets_are_for_this_user_alone(tmp_path, name):
    (tmp_path / name).mkdir(0o755)
    with DataDir(tmp_path / name).socket_folder() as folder:
        assert folder.stat().st_mode & 0o777 == 0o700
        assert len(str(folder / "grpc")) < 104
    assert not folder.exists()
