"""Opening a channel to a gateway, with TLS if its address asks for that."""

import grpc

from toolcrib._process.pem import ClientFiles
from toolcrib._process.tls import SCHEME, Tls
from toolcrib._protocol.channel import channel_options


def dial(address: str, tls: Tls) -> grpc.Channel:
    if (target := address.removeprefix(SCHEME)) == address:
        return grpc.insecure_channel(target, channel_options(target))
    return grpc.secure_channel(target, _credentials(tls), channel_options(target))


def dial_async(address: str, tls: Tls) -> grpc.aio.Channel:
    if (target := address.removeprefix(SCHEME)) == address:
        return grpc.aio.insecure_channel(target, channel_options(target))
    return grpc.aio.secure_channel(target, _credentials(tls), channel_options(target))


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    files = ClientFiles(tls)
    if files.identity is None:
        return grpc.ssl_channel_credentials(files.roots)
    return grpc.ssl_channel_credentials(files.roots, files.identity.key, files.identity.chain)
