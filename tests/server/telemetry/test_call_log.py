import json
import subprocess
import sys
from datetime import UTC, datetime

from tests.support.telemetry import json_log


def test_a_failed_call_gets_a_line_without_its_arguments(watched, admin):
    fine = admin.tools.call("ours.nest")
    failed = admin.tools.call("ours.nest", {"text": ["private words"]}, run_id="run-1")
    entry = json_log(watched, call_id=failed.call_id)
    assert (entry["level"], entry["outcome"]) == ("warning", "INVALID_ARGUMENTS")
    assert (entry["tool"], entry["user"], entry["run_id"]) == ("ours.nest", "admin", "run-1")
    assert datetime.fromisoformat(entry["time"]).tzinfo == UTC
    assert "private words" not in watched.log and fine.call_id not in watched.log


def test_what_a_tool_logs_has_the_id_of_its_call(watched, admin):
    call_id = admin.tools.call("ours.leak").call_id
    entry = json_log(watched, call_id=call_id, logger="toolcrib_server.pool.output")
    assert "INFO using" in entry["message"] and entry["worker_id"].startswith("w_")


def test_a_traceback_and_any_text_stay_on_one_line():
    program = (
        "import logging; from toolcrib._process.logs import start_logging; start_logging('json');"
        "logging.error('a\\n\\ud800\\x1b', exc_info=ValueError('two\\nlines'))"
    )
    log = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stderr
    (entry,) = map(json.loads, log.splitlines())
    assert (entry["message"], entry["exception"]) == ("a\n\ud800\x1b", "ValueError: two\nlines")
