"""What a new sealing key does to approvals that were asked for under the old one."""

import pytest

from tests.support.overseen import CONFIG, LEDGER
from tests.support.probing import data
from toolcrib_worker.testing import LocalGateway

pytestmark = pytest.mark.slow


def test_no_earlier_approval_lets_a_call_run(run_toolcrib, monkeypatch, tmp_path):
    monkeypatch.delenv("TOOLCRIB_SECRET_KEY", raising=False)
    monkeypatch.chdir(tmp_path)
    options = {"plugins": [LEDGER], "config": CONFIG, "data_dir": tmp_path / "data"}

    def wipe(tag, **more):
        return crib.tools.call("bank.wipe", {"tag": tag}, **more)

    with LocalGateway(**options) as gateway, gateway.client(on_approval=None) as crib:
        earlier = {tag: wipe(tag).approval_id for tag in ("approved", "pending")}
        crib.approvals.approve(earlier["approved"])
    assert run_toolcrib("store", "reseal", f"--data-dir={options['data_dir']}").code == 0

    with LocalGateway(**options) as gateway, gateway.client(on_approval=None) as crib:
        crib.approvals.approve(earlier["pending"])
        for tag, approval_id in earlier.items():
            assert wipe(tag, approval_id=approval_id).error_code == "APPROVAL_DENIED"
            asked = wipe(tag)
            assert asked.error_code == "APPROVAL_REQUIRED" and asked.approval_id != approval_id
            assert data(crib, "bank.times", {"tag": tag}) == 0
            crib.approvals.approve(asked.approval_id)
            assert wipe(tag).data == 1
