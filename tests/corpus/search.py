"""How well search finds the right tool. The folder has ToolE's tools, and queries for them."""

import csv
import json
import math
import re
import tempfile
from pathlib import Path

from tests.support.waiting import eventually
from toolcrib_worker.testing import LocalGateway

FLOORS = {"lexical": 0.45, "semantic": 0.65}
PLUGIN = """
import json
from toolcrib_worker import Toolkit

kit = Toolkit("toole")
for name, description in json.loads({tools!r}).items():
    kit.tool(name=name, description=description, side_effects="none")(lambda: None)
"""


def legal(name):
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return "_".join(words).lstrip("0123456789_")


def check(folder, _crib):
    described = json.loads((folder / "toole-tools.json").read_text())
    tools = {legal(name): description for name, description in described.items()}
    assert len(tools) == len(described)
    with (folder / "toole-queries.csv").open(newline="") as file:
        queries = [(row["Query"], f"toole.{legal(row['Tool'])}") for row in csv.DictReader(file)]
    with tempfile.TemporaryDirectory() as scratch:
        plugin = Path(scratch, "toole.py")
        plugin.write_text(PLUGIN.format(tools=json.dumps(tools)))
        for kind, floor in FLOORS.items():
            score = ndcg(plugin, kind, queries)
            faults = [] if score >= floor else [f"It must be at least {floor}."]
            yield f"{kind}, {len(queries):,} queries: nDCG@5 {score:.3f}", faults


def ndcg(plugin, kind, queries):
    """Each query has one right tool."""
    config = {"search": kind, "roles": {"seeker": {"allow": ["toole.*"]}}}
    with (
        LocalGateway(plugins=[plugin], config=config) as gateway,
        gateway.client(gateway.add_user("ana", "seeker")) as crib,
    ):
        if kind == "semantic":  # No tool has this word.
            eventually(lambda: crib.tools.list(query="physician"), timeout=300)
        total = 0
        for query, right in queries:
            best = [tool.path for tool in crib.tools.list(query=query)[:5]]
            total += 1 / math.log2(best.index(right) + 2) if right in best else 0
    return total / len(queries)
