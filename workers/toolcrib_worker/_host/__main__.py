"""The host that `toolcrib serve` starts.

Its settings come as one line on standard input, and it stops when that pipe closes, which the
system sees to even if the gateway is killed.
"""

import sys

from toolcrib._protocol.errors import StartupError
from toolcrib_worker._host.startup import run_host
from toolcrib_worker._settings.host import HostSettings

if __name__ == "__main__":
    settings = HostSettings.model_validate_json(sys.stdin.buffer.readline())
    try:
        run_host(settings, [sys.stdin.fileno()])
    except StartupError as error:
        sys.exit(str(error))
