"""A host and workers that a test drives frame by frame, as another language's would be written."""

import queue

import grpc

from tests.support.probing import in_background
from tests.support.waiting import PATIENCE
from toolcrib._protocol.channel import channel_options
from toolcrib._protocol.worker import bearer
from toolcrib.v1 import types_pb2
from toolcrib.v1 import worker_pb2 as pb
from toolcrib.v1.worker_pb2_grpc import WorkerServiceStub

TOOLS = [
    types_pb2.ToolDefinition(name="read", side_effects=types_pb2.SIDE_EFFECTS_READ),
    types_pb2.ToolDefinition(name="write", side_effects=types_pb2.SIDE_EFFECTS_WRITE),
]


def plugin(name="kit", toolkit=None, alias="", **fields):
    definition = types_pb2.ToolkitDefinition(name=toolkit or name, alias=alias, tools=TOOLS)
    return pb.Plugin(name=name, toolkits=[pb.PluginToolkit(definition=definition)], **fields)


class _Stream:
    def __init__(self, rpc, token, request_type, field):
        self._request_type = request_type
        self._outgoing = queue.SimpleQueue()
        self._incoming = queue.SimpleQueue()
        self._rpc = rpc(iter(self._outgoing.get, None), metadata=bearer(token))
        self._reading = in_background(self._read, field)

    def _read(self, field):
        try:
            for message in self._rpc:
                for frame in getattr(message, field):
                    self._incoming.put(frame)
        except grpc.RpcError:
            pass
        self._outgoing.put(None)

    def send(self, *frames):
        self._outgoing.put(self._request_type(frames=frames))

    def expect(self, kind):
        """The next frame of this kind. Those before it are dropped."""
        while not (frame := self._incoming.get(timeout=PATIENCE)).HasField(kind):
            pass
        return frame

    def ending(self):
        """Wait for the stream to end, and return its status and message."""
        self._reading.result(PATIENCE)
        return self._rpc.code(), self._rpc.details()

    def unread(self, kind):
        frames = [self._incoming.get() for _ in range(self._incoming.qsize())]
        return [frame for frame in frames if frame.HasField(kind)]

    def hang_up(self):
        self._rpc.cancel()


class Worker(_Stream):
    def __init__(self, stub, order, version=1, with_hello=()):
        super().__init__(stub.Work, order.token, pb.WorkRequest, "frames")
        self.id = order.worker_id
        self.order = order
        self.send(pb.WorkerFrame(hello=pb.Hello(protocol_version=version)), *with_hello)

    def answer(self, number, data_json="1", **fields):
        result = types_pb2.ToolResult(**({"success": True, "data_json": data_json} | fields))
        self.send(pb.WorkerFrame(call=number, result=result))

    def next_call(self):
        return self.expect("start").call


class Host(_Stream):
    def __init__(self, address, token, *plugins, name="by-hand", version=1):
        self._channel = grpc.insecure_channel(address, channel_options(address))
        self.stub = WorkerServiceStub(self._channel)
        super().__init__(self.stub.Host, token, pb.HostRequest, "orders")
        self.send(pb.HostFrame(hello=pb.Hello(protocol_version=version, name=name)))
        self.register(*plugins)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self._channel.close()

    def register(self, *plugins):
        frames = [pb.HostFrame(plugin=each) for each in plugins]
        self.send(*frames, pb.HostFrame(registered=pb.Registered(sandbox="none: by hand")))

    def connect(self, **options):
        """A worker for the next order to start one."""
        order = self.expect("start").start
        started = pb.WorkerStarted(worker_id=order.worker_id, sandbox="none")
        self.send(pb.HostFrame(started=started))
        return Worker(self.stub, order, **options)

    def worker(self):
        """The same, once it has accepted its settings."""
        worker = self.connect()
        worker.settings = worker.expect("configure").configure.config_json
        worker.send(pb.WorkerFrame(configured=pb.Configured()))
        return worker

    def exited(self, worker_id, cause="was stopped", **fields):
        self.send(pb.HostFrame(exited=pb.WorkerExited(worker_id=worker_id, cause=cause, **fields)))

    def obey_stop(self):
        order = self.expect("stop").stop
        self.exited(order.worker_id)
        return order
