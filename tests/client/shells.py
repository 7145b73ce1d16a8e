"""Lets one blocking test drive either client."""

import asyncio
import inspect
import threading
from contextlib import contextmanager


@contextmanager
def background_loop():
    loop = asyncio.new_event_loop()
    faults = []
    loop.set_exception_handler(lambda _, context: faults.append(context))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
    # With two loops in a process, older releases of grpcio report one's wake-up as a fault.
    assert not [f for f in faults if not isinstance(f.get("exception"), BlockingIOError)], faults
    assert not [task for task in asyncio.all_tasks(loop) if task.get_name().startswith("toolcrib")]
    loop.close()


class Driven:
    """An `AsyncClient`, or a part of one, whose coroutines run on `loop` while the caller waits."""

    def __init__(self, target, loop):
        self._target = target
        self._loop = loop

    def _settle(self, value):
        if inspect.iscoroutine(value):
            value = asyncio.run_coroutine_threadsafe(value, self._loop).result()
        if inspect.ismethod(value) or type(value).__name__.startswith("Async"):
            return Driven(value, self._loop)
        return value

    def __getattr__(self, name):
        return self._settle(getattr(self._target, name))

    def __call__(self, *args, **kwargs):
        return self._settle(self._target(*args, **kwargs))

    def __enter__(self):
        return self._settle(self._target.__aenter__())

    def __exit__(self, *exception):
        return self._settle(self._target.__aexit__(*exception))

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return self._settle(self._target.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None
