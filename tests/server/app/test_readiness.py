import time
from types import SimpleNamespace

from toolcrib.v1 import worker_pb2 as pb
from toolcrib_server.access.host_tokens import HostRights
from toolcrib_server.api.readiness import Readiness
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.settings.model import Settings
from toolcrib_server.store.changes import Changes


async def test_a_replica_is_ready_once_hosts_have_gathered_and_while_it_hears_its_store():
    settings = Settings(store="postgresql://db/toolcrib", worker_listen="127.0.0.1:7413")
    changes, hosts = Changes(), Hosts()
    readiness = Readiness(settings, SimpleNamespace(changes=changes, writable=True), hosts)
    host = hosts.attach("lab", HostRights(name="lab"))
    assert readiness.obstacle() == "no worker host is attached"
    host.receive(pb.HostFrame(registered=pb.Registered()))
    assert readiness.obstacle() == "worker hosts are still attaching"
    hosts.first_attached_at -= 2
    assert readiness.obstacle() == ""
    changes.trust_until(time.monotonic() - 3)
    assert readiness.obstacle() == "the gateway is cut off from its store"
    changes.trust_until(time.monotonic() + 60)
    assert readiness.obstacle() == ""
