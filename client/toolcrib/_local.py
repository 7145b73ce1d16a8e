"""The files through which a client finds a gateway on the same machine."""

import os
from pathlib import Path

import platformdirs

DEFAULT_ADDRESS = "127.0.0.1:7411"

KEY_FILE = "admin.key"
"""Holds the first admin's key."""

ADDRESS_FILE = "address"
"""Holds the gRPC address, as HOST:PORT, while a gateway serves from this directory."""


def default_data_dir() -> Path:
    """`TOOLCRIB_DATA_DIR`, else the place that the system has for a user's data."""
    chosen = os.environ.get("TOOLCRIB_DATA_DIR")
    return Path(chosen).expanduser() if chosen else platformdirs.user_data_path("toolcrib")
