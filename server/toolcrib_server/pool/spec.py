"""What makes two workers interchangeable."""

from collections.abc import Iterator
from typing import NamedTuple

from toolcrib._formats import json_text
from toolcrib._formats.shape import fold
from toolcrib.v1 import worker_pb2
from toolcrib_server.pool.offers import Offer

NO_OWNER = "operator"


class WorkerSpec(NamedTuple):
    """What a worker is for."""

    owner_id: str
    """Empty for the operator."""
    owner_name: str
    home: str
    """The configuration's, so that no two share a worker unless they share a home."""
    toolkit: str
    plugin: str
    settings_json: str
    trusted: bool
    hosts: tuple[str, ...] = ()
    public_hosts: bool = True
    """With `hosts`, where it may connect unless it is trusted."""

    @property
    def reach(self) -> worker_pb2.Reach:
        return worker_pb2.Reach(hosts=self.hosts, public=self.public_hosts)

    def home_name(self, store_id: str) -> str:
        """What hosts call the home. Each owner of a configuration's workers has their own."""
        return f"{store_id}.{self.owner_id or NO_OWNER}.{self.home}"

    def __repr__(self) -> str:
        return f"<{self.toolkit} for {self.owner_name or 'the operator'}>"


def grants_in(offer: Offer, settings_json: str) -> Iterator[worker_pb2.PathGrant]:
    """Call it only for settings that the operator or an admin chose."""
    for shape, text in offer.texts_in(settings_json):
        if "\0" not in text and (access := shape.get("x-path")):
            run = access in ("program", "argument")
            sqlite = access == "sqlite"
            write = access == "write" or (sqlite and not _is_read_only(settings_json))
            if text.startswith("/") or (access == "program" and "/" not in text):
                yield worker_pb2.PathGrant(path=text, write=write, run=run, sqlite=sqlite)


def _is_read_only(settings_json: str) -> bool:
    settings = json_text.loads(settings_json)
    return any(fold(key) == "read_only" and value is True for key, value in settings.items())
