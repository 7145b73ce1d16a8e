"""How quick search is over 10,000 resources, and how long indexing them holds other requests up.

Run it from the repository's root: `python -m benchmarks.resource_search`. It starts a gateway, and
fails if a target is missed.
"""

import itertools
import random
import statistics
import string
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.measuring import MB, conclude, milliseconds
from toolcrib import Resource
from toolcrib_worker.testing import LocalGateway

RESOURCES = 10_000
WORDS_EACH = 300
QUERIES = 200

_random = random.Random(1)
_VOCABULARY = [
    "".join(_random.choices(string.ascii_lowercase, k=_random.randint(3, 9))) for _ in range(50_000)
]
_ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(_VOCABULARY) + 1)))


def text(words):
    """Made-up words, a few of them very common, as in real prose."""
    return " ".join(_random.choices(_VOCABULARY, cum_weights=_ZIPF, k=words))


def main():
    documents = [
        Resource(f"docs/{n}.md", text(WORDS_EACH), metadata={"topic": text(2)})
        for n in range(RESOURCES)
    ]
    with LocalGateway() as gateway, gateway.client(session=False) as crib:
        adding = milliseconds(crib.resources.add_many, documents)
        with ThreadPoolExecutor(1) as thread, gateway.client(session=False) as bystander:
            beside = [milliseconds(bystander.toolkits.list)]
            first = thread.submit(milliseconds, crib.resources.search, text(3))
            while not first.done():
                beside.append(milliseconds(bystander.toolkits.list))
        searches = [milliseconds(crib.resources.search, text(3)) for _ in range(QUERIES)]
        after_change = []
        for n in range(20):
            crib.resources.add(f"docs/{n}.md", text(WORDS_EACH), replace=True)
            after_change.append(milliseconds(crib.resources.search, text(3)))
        memory = psutil.Process(gateway.pid).memory_info().rss / MB
    slow = statistics.quantiles(searches, n=20)[-1]
    changed = statistics.median(after_change)
    checks = [
        (f"adding {RESOURCES:,} resources: {adding / 1000:.1f} s", True),
        (
            f"the first search, indexing beside a busy client: {first.result() / 1000:.1f} s",
            True,
        ),
        (f"the slowest other request meanwhile: {max(beside):.0f} ms", max(beside) < 250),
        (f"a search: median {statistics.median(searches):.0f} ms, p95 {slow:.0f} ms", slow < 100),
        (f"a search after a change: median {changed:.0f} ms", changed < 150),
        (f"the gateway's memory: {memory:.0f} MB RSS", True),
    ]
    conclude(checks)


if __name__ == "__main__":
    main()
