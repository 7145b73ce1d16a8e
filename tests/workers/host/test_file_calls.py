"""Moves between folders under Landlock's first version, which a later kernel can stand in for."""

import asyncio
import os
import queue
import threading

from toolcrib_worker._host.file_calls import move
from toolcrib_worker._host.system_calls import serve_system_calls
from toolcrib_worker._sandbox import kernel, landlock, seccomp


async def test_the_host_moves_files_inside_writable_folders_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 1)
    home, outside = tmp_path / "home", tmp_path / "outside"
    for folder in (home / "a", home / "b", outside):
        folder.mkdir(parents=True)
        (folder / "f").write_text(folder.name)
    (home / "way").symlink_to(outside)
    attempts = [
        (os.rename, home / "a/f", home / "b/moved"),
        (os.link, home / "b/moved", home / "a/linked"),
        (os.rename, home / "a", home / "b/a"),
        (os.link, outside / "f", home / "stolen"),
        (os.rename, home / "way/f", home / "stolen"),
        (os.rename, home / "b/f", outside / "planted"),
    ]
    listeners, done = queue.Queue(), []

    def confined():  # Both bind this thread alone.
        kernel.prctl(kernel.Option.SET_NO_NEW_PRIVS, 1)
        landlock.restrict([(str(home), "write")])
        listeners.put(seccomp.install_supervised(1024))
        for action, *paths in attempts:
            try:
                done.append(action(*paths) is None)
            except OSError:
                done.append(False)

    thread = threading.Thread(target=confined, daemon=True)
    thread.start()
    serve_system_calls(listeners.get(timeout=30), lambda call: move(call, [str(home)]))
    await asyncio.to_thread(thread.join)
    assert done == [True, True, True, False, False, False]
    assert (home / "b/a/linked").read_text() == "a"
