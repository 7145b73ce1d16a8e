"""The host that `toolcrib serve` starts.

Its settings come as one line on standard input, and it stops when that pipe closes, which the
system sees to even if the gateway is killed.
"""

import sys

from toolcrib._errors import StartupError
from toolcrib._host_settings import HostSettings
from toolcrib_worker._host.startup import run_host

if __name__ == "__main__":
    settings = HostSettings.model_validate_json(sys.stdin.buffer.readline())
    try:
        run_host(settings, [sys.stdin.fileno()])
    except StartupError as error:
        sys.exit(str(error))
