"""Closed-loop load: each caller sends its next call when the last one has been checked."""

import asyncio
import time
from dataclasses import dataclass

from benchmarks.measuring import cpu_seconds, family, memory_mb, percentile


@dataclass
class Sample:
    rate: float
    p50_ms: float = 0
    p99_ms: float = 0
    cpu_us: float = 0
    """For a call, in the server's processes: not in PostgreSQL's, nor the driver's."""
    memory_mb: float = 0


async def _run(calls, work, seconds):
    latencies, end = [], time.perf_counter() + seconds

    async def caller(call):
        while (began := time.perf_counter()) < end:
            number = work.pick()
            reply = await call(number)
            latencies.append(time.perf_counter() - began)
            work.check(number, reply)

    async with asyncio.timeout(seconds + 60):
        await asyncio.gather(*map(caller, calls))
    return sorted(latencies)


async def measure(pid, calls, work, seconds):
    """`calls` has one function for each caller, from a number to the reply's bytes."""
    await _run(calls, work, seconds / 4)
    processes = family(pid)
    cpu, began = cpu_seconds(processes), time.perf_counter()
    latencies = await _run(calls, work, seconds)
    elapsed, cpu = time.perf_counter() - began, cpu_seconds(processes) - cpu
    return Sample(
        len(latencies) / elapsed,
        percentile(latencies, 0.5) * 1000,
        percentile(latencies, 0.99) * 1000,
        cpu / len(latencies) * 1e6,
        memory_mb(processes),
    )
