"""How near in meaning documents are to a query. Until that is known, search goes by words alone.

The model runs on one thread, a few texts at a time, and users take turns at it.
"""

import asyncio
import hashlib
import importlib.util
import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from toolcrib._protocol.errors import StartupError
from toolcrib_server.sharing.thread import FairThread
from toolcrib_server.tasks import Tasks

if TYPE_CHECKING:
    from toolcrib_server.search.model import Model, Vectors

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_CHARS = 1000
"""Of a text, only so much is embedded."""
_LEAST_COSINE = 0.1
"""Below it, texts have nothing to do with each other."""
_BATCH = 4
_MOST_CACHED = 50_000
_PATIENCE_SECONDS = 3.0
"""For so long after its embedding has begun, searches wait for a corpus."""
_RETRY_SECONDS = 300
_NEEDED = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")


class Corpus:
    """Texts by key. They never change."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.keys, self.texts = list(texts), list(texts.values())
        self.matrix: Vectors | None = None
        self.embedding: asyncio.Task[None] | None = None
        self.began = 0.0


class Embedder:
    def __init__(self, folder: Path | None) -> None:
        """Raises `StartupError`."""
        if not all(map(importlib.util.find_spec, _NEEDED)):
            raise StartupError(
                "`search: semantic` needs the extra [search]. Install Toolcrib again with it."
            )
        self._folder = folder
        self._model: Model | None = None
        self._thread = FairThread("embedding")
        self._tasks = Tasks()
        self._cache: OrderedDict[bytes, Vectors] = OrderedDict()
        """By a digest of the text. Only the thread uses it."""

    def start(self) -> None:
        self._tasks.start(self._load())

    async def close(self) -> None:
        await self._tasks.close()
        self._thread.close()

    async def similarities(
        self, query: str, corpora: Sequence[Corpus]
    ) -> dict[tuple[int, str], float]:
        """By a corpus's place and a key. Empty unless all are ready, since it must be fair."""
        if (model := self._model) is None:
            return {}
        waiting = [corpus for corpus in corpora if corpus.keys and corpus.matrix is None]
        for corpus in waiting:
            if corpus.embedding is None:
                corpus.began = time.monotonic()
                corpus.embedding = self._tasks.start(self._embed_all(model, corpus))
        if waiting:
            left = min(corpus.began for corpus in waiting) + _PATIENCE_SECONDS - time.monotonic()
            await asyncio.wait([c.embedding for c in waiting if c.embedding], timeout=max(left, 0))
        if any(corpus.matrix is None for corpus in waiting):
            return {}

        def compare() -> dict[tuple[int, str], float]:
            asked = self._vector(model, query)
            return {
                (at, corpus.keys[row]): cosine
                for at, corpus in enumerate(corpora)
                if corpus.matrix is not None
                for row, cosine in model.near(corpus.matrix, asked, _LEAST_COSINE)
            }

        return await self._thread.run(compare)

    async def _embed_all(self, model: "Model", corpus: Corpus) -> None:
        vectors: list[Vectors] = []

        def some_more() -> None:
            """All that the cache has, up to the next few that it lacks."""
            new = 0
            while len(vectors) < len(corpus.texts) and new < _BATCH:
                text = corpus.texts[len(vectors)]
                new += _digest(text) not in self._cache
                vectors.append(self._vector(model, text))

        while len(vectors) < len(corpus.texts):
            await self._thread.run(some_more)
        corpus.matrix = await self._thread.run(model.stack, vectors)

    def _vector(self, model: "Model", text: str) -> "Vectors":
        if (vector := self._cache.pop(key := _digest(text), None)) is None:
            vector = model.embed(text[:MAX_CHARS])
        self._cache[key] = vector
        if len(self._cache) > _MOST_CACHED:
            self._cache.popitem(last=False)
        return vector

    async def _load(self) -> None:
        def load() -> "Model":
            from toolcrib_server.search.model import Model

            return Model(self._folder)

        while self._model is None:
            try:
                self._model = await _abandonable(load)
            except Exception as error:  # Neither library has a base class for its errors.
                log.error(
                    "Search goes by words alone, since its model could not be %s: %s. Check that, "
                    "or name a folder that has the model in `search_model`.",
                    f"read from {self._folder}" if self._folder else "downloaded from Hugging Face",
                    " ".join(str(error).split())[:500].rstrip("."),
                )
                await asyncio.sleep(_RETRY_SECONDS)
        log.info("Search by meaning is ready.")


def _digest(text: str) -> bytes:
    return hashlib.sha256(text[:MAX_CHARS].encode(errors="replace")).digest()


async def _abandonable(job: Callable[[], T]) -> T:
    """Unlike an executor's thread, this one does not keep the gateway from stopping."""
    future: Future[T] = Future()

    def run() -> None:
        future.set_running_or_notify_cancel()
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="model", daemon=True).start()
    return await asyncio.wrap_future(future)
