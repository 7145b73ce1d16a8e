"""Running what a Dockerfile, a compose file or a manifest says, with no container engine.

A folder stands for each container's file system, and loopback for every network.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support import programs

ROOT = Path(__file__).parents[2]

_PATH = re.compile(r"(?<![\w./])/(?=(?:etc/toolcrib|opt/toolcrib|var/lib/toolcrib|plugins|tmp)\b)")
_ADDRESS = re.compile(r"(https://)?([\w.-]+):(7411|7412|7413|5432)\b")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def rebased(text, root):
    return _PATH.sub(f"{root}/", text)


def stages():
    """The Dockerfile's stages, each a list of instructions and their arguments."""
    found = []
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        word, _, rest = line.partition(" ")
        if word == "FROM":
            found.append([])
        elif found and word.isalpha():
            found[-1].append((word, rest))
    return found


class Image:
    """The build stage, carried out in `folder` with this interpreter in place of the base's."""

    def __init__(self, folder):
        build, final = stages()
        sent = re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
        (base := folder / "base").mkdir()
        (base / "python").symlink_to(Path(sys.executable).resolve())
        (work := folder / "build").mkdir()
        env = {**os.environ, "PATH": f"{base}:{os.defpath}"}
        for word, rest in build:
            if word == "COPY":
                *sources, target = rest.split()
                assert set(sources) <= set(sent), ".dockerignore keeps this from the builder"
                for source in sources:
                    copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
                    copy(ROOT / source, work / target)
            elif word == "RUN":
                run("sh", "-c", rebased(rest, folder), cwd=work, env=env)
        shutil.rmtree(work)

        self.entrypoint = json.loads(dict(final)["ENTRYPOINT"])
        self.env = dict(pair.split("=", 1) for pair in shlex.split(dict(final)["ENV"]))
        self.path = rebased(self.env.pop("PATH"), folder).replace("$PATH", os.defpath)
        for word, rest in final:
            if word == "RUN" and rest.startswith("python "):
                run("sh", "-c", rest, cwd=folder, env={"PATH": self.path})


class Network:
    """Gives each port a free one on loopback. `names` says who answers on which."""

    def __init__(self, names, store_port):
        self._names = names
        self.ports = {port: programs.free_port() for port in (7411, 7412, 7413)}
        self.ports[5432] = store_port

    def local(self, text):
        def address(match):
            name, port = match[2], int(match[3])
            assert name in ("0.0.0.0", "127.0.0.1") or port in self._names.get(name, ()), match[0]
            return f"{'https://localhost' if match[1] else '127.0.0.1'}:{self.ports[port]}"

        return _ADDRESS.sub(address, text)


class Container:
    """A process that has the image's variables and its own, and none of the test's."""

    def __init__(self, image, network, root, *, env, files):
        self._image, self._network, self._root = image, network, root
        (root / "tmp").mkdir(parents=True)
        for path, text in files.items():
            (file := Path(rebased(path, root))).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(self._local(text))
        self._env = {name: self._local(value) for name, value in (image.env | env).items()}
        self._env |= {"PATH": image.path, "TMPDIR": str(root / "tmp")}

    def _local(self, text):
        return rebased(self._network.local(text), self._root)

    @property
    def log(self):
        return (self._root / "log").read_text()

    @contextmanager
    def running(self, arguments):
        command = map(self._local, [*self._image.entrypoint, *arguments])
        with (self._root / "log").open("ab") as log:
            self._process = subprocess.Popen(
                list(command), cwd=self._root, env=self._env, stdout=log, stderr=log
            )
        try:
            yield self
        finally:
            self.stop()
            print(self.log)

    def signal(self):
        self._process.terminate()

    def stop(self):
        self.signal()
        return self._process.wait()

    def execute(self, *command):
        arguments = list(map(self._local, command))
        return subprocess.run(
            arguments, cwd=self._root, env=self._env, capture_output=True, text=True
        )

    def alive(self):
        assert self._process.poll() is None, self.log
        return True

    def passes(self, check):
        return self.alive() and self.execute(*check).returncode == 0
