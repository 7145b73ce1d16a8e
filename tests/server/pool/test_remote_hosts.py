import pytest
from grpc import StatusCode

from tests.server.pool.by_hand import Host, plugin
from tests.support.probing import (
    PROBE,
    data,
    in_background,
    is_gone,
    remote_host,
    worker_address,
)
from tests.support.waiting import eventually
from toolcrib import InvalidRequestError, NotFoundError
from toolcrib._protocol.errors import StartupError
from toolcrib_server.settings.load import load_settings
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow


def toolkits(crib):
    return {toolkit.name: toolkit.alias for toolkit in crib.toolkits.list()}


def test_a_token_limits_plugins_toolkits_and_aliases(bare, ana):
    token = ana.admin.add_host_token("lab", ["kit", "bag", "box"], toolkits=["kit", "k", "bag"])
    plugins = [
        plugin("kit", alias="k"),
        plugin("bag", alias="postgres"),
        plugin("box", toolkit="vault"),
        plugin("stowaway", toolkit="bag"),
    ]
    with Host(worker_address(bare), token, *plugins):
        (host,) = eventually(ana.admin.hosts)
        assert toolkits(ana) == {"kit": "k", "bag": ""}
    assert (host.name, host.token_name, host.toolkits) == ("by-hand", "lab", ["kit", "bag"])
    refused = zip(["postgres", "vault", "stowaway"], host.problems, strict=True)
    assert all(f'"{name}"' in problem for name, problem in refused)


def test_revoking_a_token_cuts_off_its_host_and_workers_for_good(bare, ana, host):
    writing = in_background(ana.tools.call, "kit.write")
    worker = host.worker()
    worker.next_call()
    ana.admin.revoke_host_token("lab")
    assert (toolkits(ana), ana.admin.hosts(), ana.admin.host_tokens()) == ({}, [], [])
    assert host.ending() == (StatusCode.UNAUTHENTICATED, 'The token "lab" was revoked.')
    worker.ending()
    assert writing.result().outcome_unknown
    with Host(worker_address(bare), host.token) as again:
        assert again.ending()[0] is StatusCode.UNAUTHENTICATED


def test_a_token_is_neither_stored_nor_logged(bare, host):
    assert host.token not in bare.log
    assert all(host.token.encode() not in file.read_bytes() for file in bare.data_dir.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("lab", ["kit"]), "exists"),
        (("(local)", ["kit"]), "cannot be called"),
        (("new", []), "at least one plugin"),
        (("new", ["./notes.py"]), "without the folder"),
        (("new", ["my-notes"]), "Name the host's toolkits"),
        (("new", [f"p{n}" for n in range(201)]), "200 plugins"),
    ],
)
def test_a_token_that_cannot_be_made_says_why(ana, arguments, message):
    ana.admin.add_host_token("lab", "kit")
    with pytest.raises(InvalidRequestError, match=message):
        ana.admin.add_host_token(*arguments)
    with pytest.raises(NotFoundError, match='Did you mean "lab"'):
        ana.admin.revoke_host_token("labb")


def test_calls_wait_for_a_lost_host_whoever_else_attaches(bare, ana, host):
    host.hang_up()
    eventually(lambda: not ana.admin.hosts())
    with Host(worker_address(bare), ana.admin.add_host_token("other", ["bag"]), plugin("bag")):
        eventually(ana.admin.hosts)
        calling = in_background(data, ana, "kit.read")
        with Host(worker_address(bare), host.token, plugin()) as back:
            worker = back.worker()
            worker.answer(worker.next_call())
            assert calling.result() == 1


def test_the_shared_token_registers_anything_but_takes_no_local_name(tight, tight_user):
    crib = tight_user()
    plugins = [plugin("anything"), plugin("impostor", toolkit="locker")]
    with Host(worker_address(tight), "shared-0123456789", *plugins):
        (host,) = eventually(lambda: [h for h in crib.admin.hosts() if h.token_name == "(shared)"])
        assert host.toolkits == ["anything"]
        assert host.problems == ['"locker" belongs to the plugin "probe".']
        assert crib.toolkits.configure("locker", {"token": "t0ken"}).status == "ok"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("worker_listen: everywhere", "line 1: worker_listen: must be HOST:PORT"),
        ("local_host: false", "line 1: local_host: false needs `worker_listen`"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, text, message):
    (file := tmp_path / "toolcrib.yaml").write_text(text)
    with pytest.raises(StartupError, match=message):
        load_settings(file, {})


def test_a_real_host_heals_after_the_gateway_restarts_and_after_it_dies():
    config = {
        "worker_listen": "127.0.0.1:0",
        "local_host": False,
        "toolkits": [{"toolkit": "locker", "name": "shop", "config": {"token": "t", "label": 12}}],
    }
    with LocalGateway(config=config) as gateway, gateway.client(session=False) as crib:
        gateway.config["worker_listen"] = worker_address(gateway)
        token = crib.admin.add_host_token("lab", ["probe"], toolkits=["probe", "pr", "locker"])
        with remote_host(gateway, token, f"--plugin={PROBE}") as process:
            eventually(crib.admin.hosts)
            assert data(crib, "shop.peek")["label"] == "12"
            first = data(crib, "pr.pid")
            gateway.kill()
            eventually(lambda: is_gone(first))
            gateway.start()
            eventually(crib.admin.hosts)
            second = data(crib, "shop.peek")["pid"]
            process.kill()
            eventually(lambda: is_gone(second))
        eventually(lambda: not crib.admin.hosts())
        waiting = in_background(data, crib, "shop.peek")
        with remote_host(gateway, token, f"--plugin={PROBE}"):
            assert waiting.result()["label"] == "12"
