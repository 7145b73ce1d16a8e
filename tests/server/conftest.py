import functools
import types

import pytest

from tests.support.probing import raw_channel
from toolcrib._protocol import bearer
from toolcrib.v1 import gateway_pb2_grpc


@pytest.fixture
def key(new_key):
    return new_key()


@pytest.fixture
def crib(gateway, key):
    with gateway.client(key) as client:
        yield client


@pytest.fixture
def stub(gateway, key):
    """The generated stub, as the same user as `crib`."""
    with raw_channel(gateway.address) as channel:
        methods = vars(gateway_pb2_grpc.GatewayServiceStub(channel))
        yield types.SimpleNamespace(
            **{name: functools.partial(rpc, metadata=bearer(key)) for name, rpc in methods.items()}
        )
