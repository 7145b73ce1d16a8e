"""Toolcrib beside its peers, in turn, on loopback. Run it with `make bench`.

It prints Markdown tables, and fails if a ratio that must be reached is not.
"""

import argparse
import contextlib
import functools
import sqlite3
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import uvloop

from benchmarks.speed import chart, servers, table
from benchmarks.speed import targets as t
from benchmarks.speed.crowd import crowded
from benchmarks.speed.streams import DbStream, PsycopgLoop
from tests.support.mysql import temporary_server
from tests.support.postgres import temporary_cluster


def starters(database, databases, enter):
    """How to get each server. One that no chosen case needs is never started."""
    ours = functools.cache(lambda: enter(servers.toolcrib(databases)))
    return {
        t.CLIENT: ours,
        t.UNARY: lambda: ours().unary,
        t.MCP: lambda: ours().mcp,
        t.STREAM: lambda: DbStream(ours()),
        t.FULL: lambda: enter(crowded(enter(servers.toolcrib(databases)))),
        t.TOOLBOX: lambda: enter(servers.toolbox(databases)),
        t.FASTMCP: lambda: enter(servers.fastmcp(database)),
        t.RELAY: lambda: enter(servers.relay()),
        t.PGBENCH: lambda: servers.Pgbench(database),
        t.LOOP: lambda: PsycopgLoop(database),
    }


def other_databases(enter):
    mariadb = enter(enter(temporary_server("mariadb")).new_database())
    mariadb.run(table.CREATE_MYSQL)
    path = f"{enter(tempfile.TemporaryDirectory())}/people.db"
    with contextlib.closing(sqlite3.connect(path)) as file:
        file.executescript(table.CREATE_SQLITE)
    return {"mysql": mariadb.settings, "sqlite": {"path": path}}


def run(chosen, rounds, seconds):
    samples = defaultdict(list)
    with temporary_cluster() as cluster, contextlib.ExitStack() as stack:
        cluster.server.run(table.CREATE)
        databases = {"postgres": cluster.server.settings, **other_databases(stack.enter_context)}
        start = starters(cluster.server, databases, stack.enter_context)
        running = {name: start[name]() for name in dict.fromkeys(name for _, name in chosen)}
        # Round by round, so that a slow minute on the machine falls on all servers alike.
        for number in range(rounds):
            print(f"Round {number + 1} of {rounds}", file=sys.stderr)
            for case, name in chosen:
                work, callers, _ = t.CASES[case]
                samples[case, name].append(uvloop.run(running[name].sample(work, callers, seconds)))
    return samples


def row(*cells):
    print("|", " | ".join(cells), "|")


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def figure(number):
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}" if number else ""


def report(samples, chart_file):
    """Returns whether every ratio that must be reached was."""
    heading("Work", "Server", "A second", "Spread", "p50 ms", "p99 ms", "CPU µs", "PSS MB")
    for (case, name), taken in samples.items():
        rate, *others = (
            median(column) for column in zip(*(vars(s).values() for s in taken), strict=True)
        )
        spread = (max(s.rate for s in taken) - min(s.rate for s in taken)) / rate
        row(case, name, figure(rate), f"{spread:.0%}", *map(figure, others))
    heading("Work", "Toolcrib", "Against", "Ratio", "Range", "Must", "Aim")
    met, charted = True, []
    for case, ours, theirs, *bounds in t.TARGETS:
        if (case, ours) in samples and (case, theirs) in samples:
            pairs = zip(samples[case, ours], samples[case, theirs], strict=True)
            ratios = sorted(one.rate / other.rate for one, other in pairs)
            ratio, between = median(ratios), f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
            verdicts = [f"{b:g}{'' if ratio >= b else ', missed'}" if b else "" for b in bounds]
            row(case, ours.removeprefix("Toolcrib, "), theirs, f"{ratio:.2f}", between, *verdicts)
            met &= ratio >= (bounds[0] or 0)
            if t.Target(case, ours, theirs, *bounds) in t.HEADLINES:
                charted.append((f"{case}, against {theirs}", ratio, bounds[0]))
    if chart_file:
        chart_file.write_text(chart.draw(charted))
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=3, help="for one server in one round")
    parser.add_argument("--case", action="append", help="only the work whose name has this text")
    parser.add_argument("--server", action="append", help="only the servers whose names end in it")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the main ratios, as SVG")
    options = parser.parse_args()
    chosen = [
        (case, name)
        for case in t.CASES
        for name in t.CASES[case].servers
        if any(text in case for text in options.case or [""])
        and any(name.endswith(text) for text in options.server or [""])
    ]
    sys.exit(not report(run(chosen, options.rounds, options.seconds), options.chart))


if __name__ == "__main__":
    main()
