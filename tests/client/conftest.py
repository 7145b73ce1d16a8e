import os
import uuid

import grpc
import pytest

from tests.client.shells import Driven, background_loop
from tests.support.proxy import Proxy
from tests.support.waiting import eventually
from toolcrib import AsyncClient, Client
from toolcrib._protocol.channel import channel_options
from toolcrib._protocol.worker import bearer
from toolcrib.v1 import gateway_pb2
from toolcrib.v1.gateway_pb2_grpc import GatewayServiceStub


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """Keeps the tests away from a gateway that the developer runs."""
    for name in ("TOOLCRIB_URL", "TOOLCRIB_KEY"):
        monkeypatch.setenv(name, "")  # So that what a test sets directly is undone too.
        del os.environ[name]
    monkeypatch.setenv("TOOLCRIB_DATA_DIR", str(tmp_path / "no-gateway"))


@pytest.fixture(scope="session")
def key(gateway):
    """One user for all of these tests, since each new user costs a worker's start."""
    return gateway.add_user("client-tests", "admin")


@pytest.fixture(params=["Client", "AsyncClient"])
def shell(request):
    """Each client class in turn, both with the blocking one's manners."""
    if request.param == "Client":
        yield Client
    else:
        with background_loop() as loop:
            yield lambda *args, **options: Driven(AsyncClient(*args, **options), loop)


@pytest.fixture
def client(shell, gateway, key):
    with shell(gateway.address, key) as opened:
        yield opened


class Held:
    """Follows calls of `demo.hold` and `demo.endless`, over a connection of its own."""

    def __init__(self, observer):
        self._observer = observer
        self.label = uuid.uuid4().hex
        self.arguments = {"label": self.label}

    def history(self):
        return self._observer.tools.call("demo.history", self.arguments).raise_for_error().data

    def wait_for(self, *history):
        eventually(lambda: self.history() == list(history))

    def release(self):
        self._observer.tools.call("demo.release", self.arguments).raise_for_error()


@pytest.fixture
def held(gateway, key):
    with gateway.client(key, session=False) as observer:
        yield Held(observer)


@pytest.fixture
def proxy(gateway):
    with Proxy(gateway.address) as relay:
        yield relay


@pytest.fixture
def channel(gateway):
    """A plain gRPC channel, as a program in another language would have."""
    with grpc.insecure_channel(gateway.address, channel_options(gateway.address)) as opened:
        yield opened


@pytest.fixture
def is_open(channel, key):
    def ask(session_id):
        request = gateway_pb2.KeepSessionAliveRequest(session_id=session_id)
        try:
            GatewayServiceStub(channel).KeepSessionAlive(request, metadata=bearer(key))
        except grpc.RpcError as error:
            assert error.code() is grpc.StatusCode.NOT_FOUND
            return False
        return True

    return ask


@pytest.fixture
def end_session(channel, key):
    return lambda session_id: GatewayServiceStub(channel).CloseSession(
        gateway_pb2.CloseSessionRequest(session_id=session_id), metadata=bearer(key)
    )
