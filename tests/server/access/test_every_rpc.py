"""Each RPC in the table of rpcs.py, with no key, as the wrong user and with the wrong role."""

import importlib
import json
import pkgutil
import uuid
from contextlib import ExitStack, contextmanager
from string import Template
from types import SimpleNamespace

import grpc
import pytest
from google.protobuf.json_format import MessageToJson, Parse
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

import toolcrib.v1
from tests.server.access.rpcs import FORBIDDEN, NO_SESSION, OK, ROWS
from tests.server.access.stored import id_of, rows_naming
from tests.support.probing import raw_channel
from toolcrib._protocol.status import reason_of
from toolcrib._protocol.worker import AS_USER_HEADER, bearer

SERVICES = {
    name: service
    for module in pkgutil.iter_modules(toolcrib.v1.__path__, "toolcrib.v1.")
    if module.name.endswith("_pb2")
    for name, service in importlib.import_module(module.name).DESCRIPTOR.services_by_name.items()
}
PRIVATE = SERVICES.pop("WorkerService")
RPCS = [rpc for service in SERVICES.values() for rpc in service.methods]


def send(channel, rpc, metadata, text="{}"):
    """The outcome, and all that was said."""
    path = f"/{rpc.containing_service.full_name}/{rpc.name}"
    request = Parse(text, GetMessageClass(rpc.input_type)()).SerializeToString()
    # On the wire, every kind of RPC is a pair of streams.
    method = channel.stream_stream(path, None, GetMessageClass(rpc.output_type).FromString)
    try:
        replies = list(method(iter([request]), metadata=metadata, timeout=60))
    except grpc.RpcError as error:
        return reason_of(error) or error.code().name, error.details()
    return outcome_of(replies[-1]), "".join(MessageToJson(each, indent=None) for each in replies)


def outcome_of(reply):
    for refusal in getattr(reply, "refusals", ()):
        return refusal.reason
    for result in [reply.result] if hasattr(reply, "result") else getattr(reply, "results", ()):
        return result.error_code or OK
    return "error" if getattr(reply, "status", "") == "error" else OK


def acting(key, end_user):
    return [*bearer(key), (AS_USER_HEADER, end_user)]


@contextmanager
def scene(gateway, admin):
    """Ana, a backend's end user who has one of everything, and those who are not Ana."""
    tag = uuid.uuid4().hex
    roles = {"hers": "backend", "rival": "backend", "peer": "customer", "low": "powerless"}
    keys = {name: admin.admin.add_user(f"{name}-{tag}", role) for name, role in roles.items()}
    things = {name: uuid.uuid4().hex for name in ("note", "state", "run", "rules", "newcomer")}
    things["ana"] = f"hers-{tag}/ana"
    with ExitStack() as stack:
        channel = stack.enter_context(raw_channel(gateway.address))
        backend = gateway.client(keys["hers"], session=False, on_approval=None)
        ana = stack.enter_context(backend).as_user("ana")
        for group in ("resources", "prompts"):
            getattr(ana, group).add(things["note"], "walrus")
            getattr(admin, group).add(things["rules"], "walrus", scope="operator")
            stack.callback(getattr(admin, group).remove, things["rules"], scope="operator")
        turn = stack.enter_context(ana.session(record=True))
        turn.toolkits.configure("locker", {"token": "only-anas-token"}, name="diary")
        turn.tools.call("diary.peek").raise_for_error()
        turn.state.save(things["state"])
        asking = stack.enter_context(ana.tools.stream("desk.ask"))
        things |= {
            "session": turn.id,
            "spare_session": stack.enter_context(ana.session()).id,
            "approval": ana.tools.call("till.empty", run_id=things["run"]).approval_id,
            "question": next(asking).data["id"],
            "link": ana.connections.start("mail").id,
            "connected": str(ana.connections.set_api_key("notes", "anas-key").connected_at),
            "worker": [w.id for w in admin.admin.workers() if w.owner == things["ana"]][-1],
        }
        user_id = id_of(gateway, things["ana"])

        def ask(rpc, metadata, request):
            """The outcome, and which of Ana's things were told or changed."""
            text, before = Template(json.dumps(request)).substitute(things), holdings()
            outcome, said = send(channel, rpc, metadata, text)
            told = {name for name, value in things.items() if value in said and value not in text}
            changed = {table for table, _ in before ^ holdings()}
            return SimpleNamespace(outcome=outcome, said=said, reached=told | changed)

        def holdings():
            return {
                (table, row[0] if table == "sessions" else row)  # A session's timer moves.
                for table, rows in rows_naming(gateway, user_id).items()
                if table not in ("audit", "runs")
                for row in rows
            }

        yield SimpleNamespace(
            ask=ask,
            ana=acting(keys["hers"], "ana"),
            admin=bearer(gateway.admin_key),
            others=[bearer(keys["peer"]), acting(keys["rival"], "ana"), acting(keys["hers"], "bo")],
            low=bearer(keys["low"]),
            low_as_ana=acting(keys["low"], "ana"),
            channel=channel,
        )


@pytest.fixture(scope="module")
def shared(gateway, admin):
    with scene(gateway, admin) as made:
        yield made


@pytest.mark.parametrize("rpc", RPCS, ids=lambda rpc: rpc.name)
def test_no_key_the_wrong_user_and_the_wrong_role_get_nothing(shared, rpc):
    row = ROWS.get(rpc.containing_service.name, {}).get(rpc.name)
    assert row, f"Say in rpcs.py who may call {rpc.full_name}."

    def refused(metadata, request, outcome, *, everyones=()):
        answer = shared.ask(rpc, metadata, request)
        assert answer.outcome == outcome, answer.said
        assert answer.reached <= {*everyones}, answer.said
        return answer.said

    for no_key in ([], bearer("tc_never-issued"), [(AS_USER_HEADER, "ana")]):
        refused(no_key, row.request, "BAD_KEY")

    admins_too = [shared.admin] if row.wrong_user == NO_SESSION else []
    for other in shared.others + admins_too:
        refused(other, row.request, row.wrong_user, everyones=["rules"])

    refused(shared.low_as_ana, row.request, FORBIDDEN)
    request, outcome = row.wrong_role or (row.request, row.wrong_user)
    said = refused(shared.low, request, outcome)
    if row.wrong_role and outcome == OK:
        assert said == "{}"


def test_the_same_requests_work_for_those_who_may_send_them(gateway, admin):
    """So the test above fails for want of a right, and would notice a leak or a change."""
    with scene(gateway, admin) as fresh:
        for service, rows in ROWS.items():
            for name, row in rows.items():
                rpc = SERVICES[service].methods_by_name[name]
                request = row.request | (row.patience or {})
                answer = fresh.ask(rpc, getattr(fresh, row.sender), request)
                assert answer.outcome == OK, (name, answer.said)
                assert answer.reached - {"rules"} or row.wrong_user != OK, name


def test_the_listener_serves_nothing_else_but_health_and_with_a_key_reflection(shared):
    reflect = reflection_pb2_grpc.ServerReflectionStub(shared.channel).ServerReflectionInfo
    request = reflection_pb2.ServerReflectionRequest(list_services="")
    (reply,) = reflect(iter([request]), metadata=shared.low)
    served = {service.name for service in reply.list_services_response.service}
    reflection = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]
    others = {"grpc.health.v1.Health", reflection.full_name}
    assert served == {service.full_name for service in SERVICES.values()} | others
    assert send(shared.channel, reflection.methods[0], [])[0] == "BAD_KEY"
    for rpc in PRIVATE.methods:
        assert send(shared.channel, rpc, shared.admin)[0] == "UNIMPLEMENTED"
