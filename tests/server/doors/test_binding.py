"""Taking a port."""

import socket

from toolcrib_server.doors.binding import bind
from toolcrib_server.settings.model import Address


def test_the_ipv6_wildcard_takes_ipv4_too_as_it_does_for_grpc():
    with bind(Address.parse("[::]:0"), "--http") as listener:
        assert not listener.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY)
