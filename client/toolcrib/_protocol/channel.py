"""The gRPC options that every channel and listener shares."""

import ipaddress

from toolcrib._protocol.limits import MAX_MESSAGE_BYTES

Options = list[tuple[str, int | str]]

_SIZES: Options = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.http2.max_frame_size", 256 * 1024),  # The default cuts a result into 16 KiB pieces.
]
_KEEPALIVE: Options = [
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]

LISTENER_OPTIONS: Options = [
    *_SIZES,
    *_KEEPALIVE,
    # By default a second server may bind the same port and silently take half of its connections.
    ("grpc.so_reuseport", 0),
    # By default a client that pings during a long, silent call is cut off for "too many pings".
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.keepalive_permit_without_calls", 1),
]


def is_local(address: str) -> bool:
    """Whether an address names this machine: a Unix socket, or a loopback host."""
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    host = (address.rpartition(":")[0] or address).strip("[]")
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def channel_options(address: str) -> Options:
    """Options for a channel to `address`."""
    return [
        *_SIZES,
        *_KEEPALIVE,
        ("grpc.enable_http_proxy", int(not is_local(address))),
        # Otherwise channels to one address share a connection, and its reconnect back-off.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 2_000),
    ]
