"""What both ends of the worker protocol must agree on. worker.proto is the specification."""

from toolcrib._protocol.limits import utf8_size
from toolcrib.v1 import worker_pb2

PROTOCOL_VERSION = 1

AS_USER_HEADER = "toolcrib-as-user"

MAX_OPEN_ASKS = 16
CALL_METHOD = "tools.call"
"""The ask by which one tool calls another."""

MAX_SPANS_A_CALL = 1000
MAX_SPAN_BYTES = 64 * 1024

_EVENT_OVERHEAD = 64


def hello(name: str) -> worker_pb2.Hello:
    return worker_pb2.Hello(protocol_version=PROTOCOL_VERSION, name=name)


def event_cost(data_json: str) -> int:
    """What an event takes from its call's credit."""
    return utf8_size(data_json) + _EVENT_OVERHEAD


def bearer(token: str) -> tuple[tuple[str, str]]:
    return (("authorization", f"Bearer {token}"),)
