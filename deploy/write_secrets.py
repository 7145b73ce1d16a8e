"""Add a deployment's secrets to a file of NAME=value lines: `python deploy/write_secrets.py .env`.

A value that is there is kept, since the store was made with it.
"""

import base64
import os
import re
import secrets
import sys
from pathlib import Path


def new_secrets() -> dict[str, str]:
    return {
        "TOOLCRIB_STORE_PASSWORD": secrets.token_hex(32),
        "TOOLCRIB_SECRET_KEY": base64.b64encode(secrets.token_bytes(32)).decode(),
        "TOOLCRIB_ADMIN_KEY": secrets.token_hex(32),
        "TOOLCRIB_HOST_TOKEN": secrets.token_hex(32),
        "TOOLCRIB_METRICS_TOKEN": secrets.token_hex(32),
    }


def add_missing(path: Path) -> list[str]:
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        os.fchmod(file.fileno(), 0o600)
        text = file.read().decode("utf-8-sig", errors="replace")
        present = re.findall(r"^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:][ \t]*\S", text, re.MULTILINE)
        missing = {name: value for name, value in new_secrets().items() if name not in present}
        if missing and text and not text.endswith("\n"):
            file.write(b"\n")
        file.writelines(f"{name}={value}\n".encode() for name, value in missing.items())
        file.flush()
        os.fsync(file.fileno())
    return list(missing)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Name one file: python deploy/write_secrets.py .env")
    try:
        if added := add_missing(Path(sys.argv[1])):
            print(f"Wrote {', '.join(added)} to {sys.argv[1]}. Back that file up with the store.")
    except OSError as error:
        sys.exit(f"Cannot write {sys.argv[1]}: {error.strerror}. Check its folder and its owner.")
