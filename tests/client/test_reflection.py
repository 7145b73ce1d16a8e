"""A caller with no generated code, working as grpcurl does."""

import grpc
import pytest
from google.protobuf import json_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

from toolcrib._protocol.worker import bearer

SERVICE = "toolcrib.v1.GatewayService"


def reflect(channel, metadata, **question):
    questions = iter([ServerReflectionRequest(**question)])
    [answer] = ServerReflectionStub(channel).ServerReflectionInfo(questions, metadata=metadata)
    return answer


def test_a_tool_is_called_with_only_what_reflection_tells(channel, key):
    services = reflect(channel, bearer(key), list_services="").list_services_response.service
    assert {SERVICE, "toolcrib.v1.AdminService"} <= {service.name for service in services}

    pool = DescriptorPool()
    files = reflect(channel, bearer(key), file_containing_symbol=SERVICE).file_descriptor_response
    for file in reversed(files.file_descriptor_proto):  # A file comes before those it imports.
        pool.Add(FileDescriptorProto.FromString(file))
    method = pool.FindMethodByName(f"{SERVICE}.CallTool")
    request = GetMessageClass(method.input_type)(tool="demo.mirror", arguments_json='{"value":3}')
    raw = channel.unary_unary(f"/{SERVICE}/CallTool")(
        request.SerializeToString(), metadata=bearer(key)
    )
    reply = json_format.MessageToDict(GetMessageClass(method.output_type).FromString(raw))
    assert (reply["result"]["success"], reply["result"]["dataJson"]) == (True, "3")


def test_reflection_needs_a_key(channel):
    with pytest.raises(grpc.RpcError) as caught:
        reflect(channel, None, list_services="")
    assert caught.value.code() is grpc.StatusCode.UNAUTHENTICATED
