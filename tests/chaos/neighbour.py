"""One user makes each kind of noise, while a neighbour reads, writes and connects anew."""

import argparse
import multiprocessing
import sys
import time

import psutil

from tests.chaos.noise import LONG_RUN, NOISES, Noisy, make
from tests.support.postgres import throwaway_postgres
from tests.support.stores import in_store
from toolcrib import ToolcribError
from toolcrib_server.access.keys import new_key
from toolcrib_server.store.sealing import new_secret_key
from toolcrib_server.store.tables import audit
from toolcrib_worker.testing import LocalGateway

PLUGIN = __file__.replace("neighbour.py", "plugins/shared.py")
BUDGET_MIB = 512
_NEIGHBOURS_CALLS = [
    ("shared.count", {"ids": [1]}),
    ("shared.keep", {}),
    ("shop.db_query", {"sql": "SELECT 1"}),
]


def fill_log(gateway):
    known = {"at": time.time(), "duration_ms": 1, "run_id": f"'{LONG_RUN}'"}
    known |= {"outcome_unknown": "false", "replayed": "false"}
    columns = [column.name for column in audit.c if column.name != "id"]
    names = ", ".join(f'"{name}"' for name in columns)
    values = ", ".join(str(known.get(name, "'x'")) for name in columns)
    in_store(
        gateway,
        f"INSERT INTO audit ({names}) WITH RECURSIVE n(i) AS "
        f"(SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000) SELECT {values} FROM n",
    )


def resident_mib(gateway):
    """Of the gateway and the processes that read large requests for it."""
    process = psutil.Process(gateway.pid)
    total = process.memory_info().rss
    for child in process.children():
        try:
            total += child.memory_info().rss * ("sharing.processes" in " ".join(child.cmdline()))
        except psutil.Error:
            continue
    return total / 2**20


def live_beside(gateway, key, noise, noisy):
    """The neighbour's longest wait and its errors, and how far the gateway grew."""
    process = multiprocessing.get_context("spawn").Process(target=make, args=(noise, noisy))
    longest, errors, before = 0, [], resident_mib(gateway)
    most = before
    process.start()
    while process.is_alive():
        with gateway.client(key) as crib:
            for tool, arguments in _NEIGHBOURS_CALLS:
                began = time.monotonic()
                try:
                    result = crib.tools.call(tool, arguments)
                    errors += [] if result.success else [result.error]
                except ToolcribError as error:
                    errors.append(str(error))
                longest = max(longest, time.monotonic() - began)
        most = max(most, resident_mib(gateway))
        time.sleep(0.02)
    return longest, errors + ["the noise itself failed"] * bool(process.exitcode), most - before


def run_on(store, database, noises, longest_wait):
    shop = {"toolkit": "postgres", "name": "shop", "config": database.settings}
    config = {"toolkits": [shop, {"toolkit": "shared"}, {"toolkit": "many"}]} | store
    failed = False
    keys = {"TOOLCRIB_SECRET_KEY": new_secret_key(), "TOOLCRIB_ADMIN_KEY": new_key()}
    with LocalGateway(plugins=[PLUGIN], config=config, env=keys) as gateway:
        fill_log(gateway)
        key = gateway.add_user("neighbour")
        port = int(gateway.http_url.rpartition(":")[2])
        noisy = Noisy(gateway.address, port, gateway.add_user("noisy"))
        with gateway.client(key) as crib:
            for call in _NEIGHBOURS_CALLS:
                result = crib.tools.call(*call)
                assert result.success, result.error
        for noise in noises:
            longest, errors, growth = live_beside(gateway, key, noise, noisy)
            bad = longest >= longest_wait or bool(errors) or growth > BUDGET_MIB
            failed |= bad
            figures = f"{longest * 1000:6.0f} ms {growth:+6.0f} MiB"
            print(f"{'FAILED' if bad else 'ok':<7}{noise.__name__:<28}{figures}", *errors[:1])
    return failed


def main():
    parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
    parser.add_argument("only", nargs="*", help="names of noises")
    parser.add_argument("--longest-wait", type=float, default=0.5, metavar="SECONDS")
    options = parser.parse_args()
    only, wait = options.only, options.longest_wait
    noises = [noise for noise in NOISES if noise.__name__ in only or not only]
    with throwaway_postgres() as server, server.new_database() as shop:
        print("Store: SQLite. The neighbour's longest wait, and the gateway's growth.")
        failed = run_on({}, shop, noises, wait)
        print("Store: PostgreSQL.")
        with server.new_database() as store:
            return int(run_on({"store": store.url}, shop, noises, wait) or failed)


if __name__ == "__main__":
    sys.exit(main())
