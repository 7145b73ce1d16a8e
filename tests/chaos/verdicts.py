"""What must be true afterwards. Each function yields what is not."""

import hashlib
import json
from collections import Counter

from tests.chaos import census

_CUT_SHORT = {"WORKER_CRASHED", "WORKER_UNAVAILABLE"}
_OWN_CODES = {"victim.leak": "TOOL_ERROR"}

MEMORY_ALLOWANCE_MIB = 16
"""An allocator does not hand every freed page back."""


def endings(calls):
    for call in calls:
        if len(call.results) != 1:
            yield f"{call.id} ({call.tool}) ended {len(call.results)} times"


def answers(calls):
    for call in calls:
        for result in call.results:
            allowed = {*_CUT_SHORT, _OWN_CODES.get(call.tool)}
            allowed |= {"TIMEOUT", "CANCELLED"} if call.hasty else set()
            if result.success and json.loads(result.data_json) != _expected(call):
                yield f"{call.id} ({call.tool}) got {result.data_json}"
            elif not result.success and result.error_code not in allowed:
                yield f"{call.id} ({call.tool}) failed with {result.error_code}: {result.error}"
    sound = [call for call in calls if call.tool in ("victim.read", "victim.write")]
    if (served := sum(r.success for call in sound for r in call.results)) < len(sound) / 2:
        yield f"only {served} of {len(sound)} sound calls to the victim were served"


def _expected(call):
    if call.tool == "victim.read":
        return hashlib.sha256((call.user.quiet + call.id).encode()).hexdigest()
    return [f"{call.id}/{n}" for n in range(3)] if call.tool == "victim.stream" else call.id


def writes(calls, ledger):
    done = Counter(ledger.read_text().split())
    unknown = 0
    for call in calls:
        for result in call.results if call.tool == "victim.write" else ():
            unknown += result.outcome_unknown
            if done[call.id] not in ((0, 1) if result.outcome_unknown else (int(result.success),)):
                yield f"{call.id} was written {done[call.id]} times: {result.error or 'success'}"
            if result.outcome_unknown and result.retryable:
                yield f"{call.id} may have been written, and is called retryable"
    if not unknown:
        yield "no write was cut short, so the run shows nothing"


def untouched(calls, outages):
    for call in calls:
        failed = [result.error for result in call.results if not result.success]
        if failed and not call.tool.startswith("victim."):
            lost_host = any(call.began < end and call.ended > start for start, end in outages)
            if not (call.tool.startswith("bystander.") and lost_host):
                yield f"{call.id} ({call.tool}) failed: {failed[0]}"


def secrets_in_text(calls, log, folders, marker):
    for call in calls:
        if marker in str(call.events) or any(
            marker.encode() in result.SerializeToString() for result in call.results
        ):
            yield f"a secret is in the answer to {call.id}"
    if marker in log:
        yield "a secret is in the gateway's log"
    if "printed [redacted]" not in log:
        yield "no secret was printed, so the run shows nothing"
    for file in (file for folder in folders for file in folder.rglob("*") if file.is_file()):
        if marker.encode() in file.read_bytes():
            yield f"a secret is in {file}"


def secrets_in_processes(users, workers, gateway_pid, closed):
    """A host relays what workers print, so only the secrets that nobody prints are looked for."""
    quiet = {user.name: user.quiet for user in users}
    own = {worker.pid: {quiet[worker.owner]} for worker in workers if worker.toolkit == "victim"}
    for process in census.family():
        if process.pid != gateway_pid:
            found = census.secrets_in_memory(process, quiet.values())
            if found is None:
                closed.append(process.pid)
            elif found != own.get(process.pid, set()):
                yield f"process {process.pid} holds {len(found)} secrets: {process.cmdline()}"


def resources(before, after):
    if after.processes > before.processes:
        yield f"{after.processes - before.processes} more processes"
    if after.descriptors > before.descriptors:
        yield f"{after.descriptors - before.descriptors} more descriptors"
    if after.memory_mib > before.memory_mib + MEMORY_ALLOWANCE_MIB:
        yield f"{after.memory_mib - before.memory_mib:.0f} MiB more memory"


def log_lines(log):
    for line in log.splitlines():
        if line.startswith("Traceback") or (" ERROR " in line and "worker host ended" not in line):
            yield line
