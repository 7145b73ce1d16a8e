"""What importing an OpenAPI document costs, beside parsing it with libyaml.

Run it from the repository's root: `python -m benchmarks.openapi FILE`. It starts a gateway, and
calls no operation. It fails if an import takes over three times as long as `yaml.load`, if the
worker passes 400 MB, or if an input schema passes 64 KB.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import psutil
import yaml

from benchmarks.measuring import MB
from toolcrib_worker.testing import LocalGateway

ROUNDS = 5


def timed(work, *arguments, **options):
    began = time.perf_counter()
    outcome = work(*arguments, **options)
    return time.perf_counter() - began, outcome


def peak_of(pid):
    """Linux remembers a process's peak. Elsewhere this is its size after the import."""
    if (status := Path(f"/proc/{pid}/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return psutil.Process(pid).memory_info().rss


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.openapi", description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    file = parser.parse_args().file.absolute()
    text = file.read_text("utf-8-sig")
    parses = [timed(yaml.load, text, yaml.CSafeLoader)[0] for _ in range(ROUNDS)]

    imports, peaks = [], []
    with LocalGateway() as gateway, gateway.client() as crib:
        for number in range(ROUNDS):
            # Other settings each time, so that each import is a new worker's.
            settings = {"spec": str(file), "base_url": f"http://127.0.0.1/{number}"}
            seconds, reply = timed(crib.toolkits.configure, "openapi", settings, name="api")
            if reply.status != "ok":
                sys.exit(reply.message)
            imports.append(seconds)
            peaks += [peak_of(w.pid) for w in crib.admin.workers() if w.state == "ready"]
        tools = [tool for tool in crib.tools.list() if tool.path.startswith("api.")]

    parse, whole = statistics.median(parses), statistics.median(imports)
    largest = max(len(tool.input_schema_json.encode()) for tool in tools)
    print(f"yaml.load with libyaml: {parse:.2f} s (median of {ROUNDS})")
    print(f"configure, with the worker's start: {whole:.2f} s, {whole / parse:.2f} x")
    print(f"the worker's peak memory: {max(peaks) / MB:.0f} MB")
    print(f"{len(tools):,} tools; the largest input schema: {largest:,} bytes")
    sys.exit(whole > 3 * parse or max(peaks) >= 400 * MB or largest > 64_000)


if __name__ == "__main__":
    main()
