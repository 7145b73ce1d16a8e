"""The host that `toolcrib serve` starts.

Its settings come as one line on standard input, and it stops when that pipe closes, which the
system sees to even if the gateway is killed.
"""

import asyncio
import sys

from toolcrib._host_settings import HostSettings
from toolcrib._logs import start_logging
from toolcrib_worker._host.host import run_host

if __name__ == "__main__":
    settings = HostSettings.model_validate_json(sys.stdin.buffer.readline())
    start_logging()
    asyncio.run(run_host(settings, lifeline=sys.stdin.fileno()))
