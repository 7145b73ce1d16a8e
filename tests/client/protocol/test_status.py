from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import toolcrib
from toolcrib._protocol.status import from_reason, from_rpc_error, reason_of, to_status

Code = grpc.StatusCode


@pytest.fixture(scope="module")
def fail():
    """Runs a function as the handler of a real RPC, and returns what its caller catches."""
    handlers = []
    method = grpc.unary_unary_rpc_method_handler(lambda _, context: handlers.pop()(context))
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("test", {"Fail": method})]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()

    def run(handler):
        handlers.append(handler)
        with pytest.raises(grpc.RpcError) as caught:
            channel.unary_unary("/test/Fail")(b"")
        return caught.value

    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        yield run
    server.stop(None).wait()


@pytest.mark.parametrize(
    ("kind", "code", "reason"),
    [
        (toolcrib.AuthenticationError, Code.UNAUTHENTICATED, "BAD_KEY"),
        (toolcrib.PermissionDeniedError, Code.PERMISSION_DENIED, "PERMISSION_DENIED"),
        (toolcrib.SessionExpiredError, Code.NOT_FOUND, "SESSION_EXPIRED"),
        (toolcrib.NotFoundError, Code.NOT_FOUND, "NOT_FOUND"),
        (toolcrib.InvalidRequestError, Code.INVALID_ARGUMENT, "INVALID_REQUEST"),
        (toolcrib.LimitError, Code.RESOURCE_EXHAUSTED, "LIMIT_REACHED"),
        (toolcrib.UnavailableError, Code.UNAVAILABLE, "UNAVAILABLE"),
        (toolcrib.ToolcribError, Code.INTERNAL, "INTERNAL"),
    ],
)
def test_an_exception_crosses_the_wire_as_itself(fail, kind, code, reason):
    error = fail(lambda context: context.abort_with_status(to_status(kind("Café 100%"))))
    assert (error.code(), reason_of(error)) == (code, reason)
    assert repr(from_rpc_error(error)) == repr(kind("Café 100%"))


def test_a_long_message_is_cut_to_fit_the_metadata(fail):
    status = to_status(toolcrib.NotFoundError("\ud800" + "é" * 20_000))
    arrived = from_rpc_error(fail(lambda context: context.abort_with_status(status)))
    assert repr(arrived) == repr(toolcrib.NotFoundError("?" + "é" * 749))


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (Code.NOT_FOUND, toolcrib.NotFoundError),
        (Code.DEADLINE_EXCEEDED, toolcrib.UnavailableError),
        (Code.DATA_LOSS, toolcrib.ToolcribError),
    ],
)
def test_a_status_without_a_reason_goes_by_its_code(fail, code, kind):
    error = fail(lambda context: context.abort(code, "from a proxy"))
    assert reason_of(error) is None
    assert type(from_rpc_error(error)) is kind


def test_details_that_cannot_be_read_give_no_reason(fail):
    def garble(context):
        context.set_trailing_metadata([("grpc-status-details-bin", b"\xff\xff")])
        context.abort(Code.UNAVAILABLE, "from a proxy")

    assert type(from_rpc_error(fail(garble))) is toolcrib.UnavailableError


def test_a_reason_from_a_newer_gateway_is_the_root_exception():
    assert type(from_reason("NEW", "text")) is toolcrib.ToolcribError
