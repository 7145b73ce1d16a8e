"""The paths in a configuration's settings that its worker's sandbox must let it reach."""

from collections.abc import Iterator

from toolcrib.v1 import worker_pb2
from toolcrib_server.pool.offers import Offer


def grants_in(offer: Offer, settings_json: str) -> Iterator[worker_pb2.PathGrant]:
    """Call it only for settings that the operator or an admin chose."""
    for shape, text in offer.texts_in(settings_json):
        if "\0" not in text and (access := shape.get("x-path")):
            run = access in ("program", "argument")
            if text.startswith("/") or (access == "program" and "/" not in text):
                yield worker_pb2.PathGrant(path=text, write=access == "write", run=run)
