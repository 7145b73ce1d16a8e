"""Testing a plugin: in this process, or behind a real gateway."""

from toolcrib_worker._testing.fakes import FakeContext
from toolcrib_worker._testing.fixture import gateway_fixture
from toolcrib_worker._testing.gateway import LocalGateway
from toolcrib_worker._testing.in_process import RunningToolkit, running

__all__ = ["FakeContext", "LocalGateway", "RunningToolkit", "gateway_fixture", "running"]
