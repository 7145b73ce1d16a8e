"""Checks Toolcrib against files that other people wrote: `python -m tests.corpus DIR`.

Each kind of corpus has a folder in DIR and a module here. The module's `check(folder, crib)` gets
an admin's client of a real gateway, and yields each thing that it checked with the faults it found.
"""

import argparse
import sys
from pathlib import Path

from tests.corpus import graphql, openapi, search, sql
from toolcrib_worker.testing import LocalGateway

KINDS = {"graphql": graphql, "openapi": openapi, "search": search, "sql": sql}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.corpus", description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="DIR")
    corpus = parser.parse_args().corpus
    present = [kind for kind in KINDS if (corpus / kind).is_dir()]
    if not present:
        parser.error(f"{corpus} has none of these folders: {', '.join(KINDS)}.")

    checked = failed = 0
    with LocalGateway() as gateway:
        for kind in present:
            with gateway.client() as crib:
                for subject, faults in KINDS[kind].check(corpus / kind, crib):
                    print(f"{'FAIL' if faults else 'ok':4} {kind}: {subject}", flush=True)
                    for fault in faults:
                        print(f"       {fault}")
                    checked += 1
                    failed += bool(faults)
    print(f"{checked - failed} of {checked} checks passed.")
    return 1 if failed or not checked else 0


if __name__ == "__main__":
    sys.exit(main())
