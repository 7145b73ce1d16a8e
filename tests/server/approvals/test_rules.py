import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from decimal import Decimal

import pytest

from tests.support.desk import CONFIG, DESK
from toolcrib import InvalidRequestError, PermissionDeniedError
from toolcrib_server.access.keys import new_key
from toolcrib_server.store.sealing import new_secret_key
from toolcrib_worker.testing import LocalGateway

_ids = itertools.count(1)


@pytest.fixture(scope="module")
def gateway():
    with LocalGateway(plugins=[DESK], config=CONFIG) as started:
        started.backend_key = started.add_user("shop", "backend")
        yield started


@pytest.fixture
def admin(gateway):
    with gateway.client(session=False, on_approval=None) as client:
        yield client


@pytest.fixture
def backend(gateway):
    with gateway.client(gateway.backend_key, session=False) as client:
        yield client


@pytest.fixture
def customer(backend):
    return backend.as_user(str(next(_ids)))


def refund(customer, amount):
    return customer.tools.call("desk.refund", {"amount": amount})


def test_a_bound_parameter_is_hidden_filled_and_cannot_be_set(backend, admin):
    customer = backend.as_user("4217")
    listed = [*customer.tools.list(), *admin.toolkits.get("desk").tools]
    assert not any('"me"' in tool.input_schema_json for tool in listed)
    assert customer.tools.call("desk.mine", {}).data == {"me": 4217, "count": 10}
    assert customer.tools.call("desk.mine", {"count": 2}).data == {"me": 4217, "count": 2}
    for me in (4217, 1, None):
        assert "me: is not expected" in customer.tools.call("desk.mine", {"me": me}).error


@pytest.mark.parametrize("subject", ["ana", "07", "7.0", "1 OR true", "+7", "\u0667"])
def test_a_subject_of_another_type_refuses_the_call(backend, subject):
    assert backend.as_user(subject).tools.call("desk.mine", {}).error_code == "DENIED"


def test_a_caller_with_no_subject_is_refused(admin):
    assert "needs the caller's user.subject" in admin.tools.call("desk.mine", {}).error


@pytest.mark.parametrize(
    ("amount", "code"),
    [
        (20, None),
        ("19.50", None),
        (Decimal("19.999999999999999999999"), None),
        (Decimal("20.000000000000000000001"), "APPROVAL_REQUIRED"),
        (Decimal("499.99999999999999999999"), "APPROVAL_REQUIRED"),
        (Decimal("500.00000000000000000001"), "DENIED"),
        ("9999", "DENIED"),
        (10**30, "DENIED"),
    ],
)
def test_the_first_rule_that_matches_decides_exactly(customer, amount, code):
    assert refund(customer, amount).error_code == code


def test_past_its_limit_a_rule_no_longer_allows_and_the_log_names_it(customer, admin):
    results = [refund(customer, amount) for amount in (1, 2, 3, 4, 501)]
    assert [r.error_code for r in results] == [None] * 3 + ["APPROVAL_REQUIRED", "DENIED"]
    assert results[-1].error.endswith("Write to us.")
    rules = [admin.runs.inspect(r.call_id)[0].rule for r in results]
    assert rules == ["customer#2"] * 3 + ["", "customer#1"]


def test_a_rule_can_ask_about_a_read(customer, admin):
    assert customer.tools.call("desk.mine", {}).success
    asked = customer.tools.call("desk.mine", {"count": 101})
    assert "A person has been asked" in asked.error
    admin.approvals.approve(asked.approval_id)
    assert customer.tools.call("desk.mine", {"count": 101}).success
    assert not customer.tools.call("desk.mine", {"count": 101}).success


def test_only_an_approver_sees_a_preview_and_the_approved_run_gets_it(backend, admin):
    customer = backend.as_user("9001")
    approval_id = refund(customer, 100).approval_id
    shown = {"affected": 1, "customer": 9001}
    assert admin.approvals.get(approval_id).preview == shown
    assert customer.approvals.get(approval_id).preview is None
    with pytest.raises(PermissionDeniedError):
        customer.approvals.preview(approval_id)
    admin.approvals.approve(approval_id)
    assert refund(customer, 100).data == {"affected": 1, "approver": "admin", "previewed": shown}


def test_a_preview_that_fails_says_why_to_the_approver_alone(customer, admin):
    asked = refund(customer, 77)
    assert admin.approvals.get(asked.approval_id).preview_error == "No such order."
    assert "No such order" not in asked.error


def test_a_preview_on_request_runs_as_the_caller_when_the_approver_asks(backend, admin):
    customer = backend.as_user("9002")
    approval_id = customer.tools.call("desk.free", {"sql": "DELETE"}).approval_id
    assert admin.approvals.get(approval_id).preview is None
    assert admin.approvals.preview(approval_id).preview == "shop/9002: DELETE"
    admin.approvals.approve(approval_id)
    with pytest.raises(InvalidRequestError, match="approved by admin"):
        admin.approvals.approve(approval_id)
    assert customer.tools.call("desk.free", {"sql": "DELETE"}).data["previewed"]


def test_a_file_write_shows_a_diff(admin, tmp_path):
    (tmp_path / "list.txt").write_text("tea\nmilk\n")
    admin.toolkits.configure("files", {"root": str(tmp_path), "read_only": False})

    def diff(path):
        arguments = {"path": path, "content": "tea\nrum\n", "mode": "overwrite"}
        asked = admin.tools.call("files.write", arguments)
        return admin.approvals.get(asked.approval_id).preview["diff"]

    assert diff("list.txt").endswith(" tea\n-milk\n+rum\n")
    assert diff("new/list.txt").endswith("+tea\n+rum\n")
    assert [each.name for each in tmp_path.iterdir()] == ["list.txt"]


def test_watching_gives_what_is_pending_and_then_each_change(customer, admin):
    first = refund(customer, 30).approval_id
    watched = customer.approvals.watch()
    assert next(watched).id == first
    admin.approvals.deny(first)
    assert next(watched).status == "denied"
    second = refund(customer, 31).approval_id
    assert next(each for each in watched if each.status == "pending").id == second


@pytest.mark.slow
def test_parallel_refunds_on_two_replicas_and_a_restart_never_pass_the_limit(database):
    keys = {"TOOLCRIB_SECRET_KEY": new_secret_key(), "TOOLCRIB_ADMIN_KEY": new_key()}
    config = CONFIG | {"store": database.url}
    with ExitStack() as stack, ThreadPoolExecutor(50) as threads:
        pair = [
            stack.enter_context(LocalGateway(plugins=[DESK], config=config, env=keys))
            for _ in range(2)
        ]
        key = pair[0].add_user("shop", "backend")
        ends = [stack.enter_context(g.client(key, session=False)).as_user("7") for g in pair]
        results = list(threads.map(lambda n: refund(ends[n % 2], 5), range(50)))
        assert sum(result.success for result in results) == 3
        pair[0].stop()
        pair[0].start()
        with pair[0].client(key) as again:
            assert refund(again.as_user("7"), 6).error_code == "APPROVAL_REQUIRED"
