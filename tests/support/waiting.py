"""Waiting for something that another process does in its own time."""

import asyncio
import time

PATIENCE = 30


def eventually(predicate, timeout=PATIENCE):
    """Poll until `predicate` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"still not true after {timeout} s: {predicate}"
        time.sleep(0.02)
    return value


async def eventually_async(predicate, timeout=PATIENCE):
    """`eventually`, without stopping the event loop."""
    return await asyncio.to_thread(eventually, predicate, timeout)
