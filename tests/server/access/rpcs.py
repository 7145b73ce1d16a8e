"""Every public RPC, a request of Ana's for it, and what others get who send that request.

An outcome is a status's reason, a result's error code, or OK. In a request, `$name` stands for one
of Ana's things. Rows that use something up come after those that need it.
"""

from typing import NamedTuple

OK = "OK"
"""For the wrong caller: an answer about their own things, of which they have none."""

FORBIDDEN, NOT_FOUND, NO_SESSION = "PERMISSION_DENIED", "NOT_FOUND", "SESSION_EXPIRED"


class Row(NamedTuple):
    request: dict
    wrong_user: str
    wrong_role: tuple[dict, str] | None = None
    """A request that takes a right, and what it gets without. None if every role may send it."""
    sender: str = "ana"
    patience: dict | None = None
    """Added for the rightful sender, who would otherwise wait."""


def in_session(wrong_role=None, **request):
    return Row({"session_id": "$session"} | request, NO_SESSION, wrong_role)


def for_admins(**request):
    return Row(request, FORBIDDEN, (request, FORBIDDEN), "admin")


_CALL = {"tool": "diary.peek", "session_id": "$session", "call_id": "c1", "run_id": "r1"}
_DENIED = {"tool": "till.echo", "call_id": "c1"}
_LOCKER = {"toolkit": "locker", "config_json": '{"token": "another-token"}'}
_EVERYONES = {"scope": "SCOPE_OPERATOR"}
_RULES = {"name": "$rules"}
_NOTE, _TEMPLATE = {"name": "new", "text": "x"}, {"name": "new", "template": "x"}
_APPROVAL = {"approval_id": "$approval"}
_VERDICT = _APPROVAL | {"approve": True}

ROWS = {
    "GatewayService": {
        "ListToolkits": in_session(({}, OK)),
        "GetToolkit": in_session(({"toolkit": "locker"}, NOT_FOUND), toolkit="locker"),
        "ConfigureToolkit": in_session((_LOCKER, "error"), **_LOCKER),
        "ListConfigurations": in_session(({}, OK)),
        "ListTools": in_session(({"query": "echo"}, OK)),
        "CallTool": Row(_CALL, NO_SESSION, (_DENIED, "DENIED")),
        "StreamTool": Row({"call": _CALL}, NO_SESSION, ({"call": _DENIED}, "DENIED")),
        "CallTools": Row({"calls": [_CALL]}, NO_SESSION, ({"calls": [_DENIED]}, "DENIED")),
        "UpdateConfiguration": in_session(({"name": "till"}, FORBIDDEN), name="diary"),
        "RefreshConfiguration": in_session(({"name": "till"}, FORBIDDEN), name="diary"),
        "RemoveConfiguration": in_session(({"name": "till"}, FORBIDDEN), name="diary"),
        "OpenSession": Row(
            {"replay": "$session"}, NOT_FOUND, ({"toolkits": [_LOCKER]}, "INVALID_REQUEST")
        ),
        "KeepSessionAlive": in_session(),
        "SaveState": in_session(key="new"),
        "ListStates": Row({}, OK),
        "RestoreState": in_session(key="$state"),
        "ClearState": Row({"key": "$state"}, OK),
        "ListApprovals": Row({"include_decided": True}, OK),
        "GetApproval": Row(_APPROVAL, NOT_FOUND, (_APPROVAL, NOT_FOUND)),
        "PreviewApproval": Row(_APPROVAL, NOT_FOUND, (_APPROVAL, NOT_FOUND), "admin"),
        "WatchApprovals": Row({}, OK),
        "DecideApproval": Row(_VERDICT, NOT_FOUND, (_VERDICT, NOT_FOUND)),
        "ListElicitations": Row({}, OK),
        "AnswerElicitation": Row({"elicitation_id": "$question", "action": "decline"}, NOT_FOUND),
        "ListRuns": Row({}, OK, ({"user": "$ana"}, FORBIDDEN)),
        "ListAuditEntries": Row({"run_id": "$run"}, OK, ({}, FORBIDDEN)),
        "DeleteRecording": Row({"run_id": "$session"}, OK),
        "CloseSession": Row({"session_id": "$spare_session"}, OK),
    },
    "LibraryService": {
        "AddResources": in_session(
            (_EVERYONES | {"resources": [_NOTE]}, FORBIDDEN), resources=[_NOTE]
        ),
        "ListResources": Row({}, OK, ({}, OK)),
        "GetResource": Row({"name": "$note"}, NOT_FOUND, (_RULES, NOT_FOUND)),
        "SearchResources": Row({"query": "walrus"}, OK, ({"query": "walrus"}, OK)),
        "RemoveResource": Row({"name": "$note"}, OK, (_EVERYONES | _RULES, FORBIDDEN)),
        "AddPrompt": in_session((_EVERYONES | {"prompt": _TEMPLATE}, FORBIDDEN), prompt=_TEMPLATE),
        "ListPrompts": Row({}, OK, ({}, OK)),
        "GetPrompt": Row({"name": "$note"}, NOT_FOUND, (_RULES, NOT_FOUND)),
        "RenderPrompt": Row({"name": "$note"}, NOT_FOUND, (_RULES, NOT_FOUND)),
        "RemovePrompt": Row({"name": "$note"}, OK, (_EVERYONES | _RULES, FORBIDDEN)),
    },
    "ConnectionService": {
        "ListConnections": Row({}, OK),
        "StartConnection": Row({"provider": "mail"}, OK),
        "WaitForConnection": Row({"id": "$link"}, NOT_FOUND, patience={"timeout_ms": 1}),
        "StoreApiKey": Row({"provider": "notes", "api_key": "another-key"}, OK),
        "Disconnect": Row({"provider": "notes"}, OK),
    },
    "AdminService": {
        "AddUser": for_admins(name="$newcomer", role="admin"),
        "ListUsers": for_admins(),
        "AddKey": for_admins(user="$newcomer"),
        "ListKeys": for_admins(user="$newcomer"),
        "RevokeKeys": for_admins(user="$newcomer"),
        "ListWorkers": Row({}, OK, ({}, OK)),
        "GetWorkerLog": for_admins(worker_id="$worker"),
        "RestartWorker": for_admins(worker_id="$worker"),
        "ListPlugins": for_admins(),
        "ReloadPlugins": for_admins(plugin="desk"),
        "ReloadSettings": for_admins(),
        "ListHosts": for_admins(),
        "AddHostToken": for_admins(name="$newcomer", plugins=["elsewhere"]),
        "ListHostTokens": for_admins(),
        "RevokeHostToken": for_admins(name="$newcomer"),
        "SetUserRole": for_admins(name="$ana", role="readonly"),
        "DeleteUser": for_admins(name="$ana"),
    },
}
