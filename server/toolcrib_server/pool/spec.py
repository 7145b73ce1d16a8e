"""What makes two workers interchangeable."""

from typing import NamedTuple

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

    def home_name(self, store_id: str) -> str:
        """What hosts call the home. Each owner of a configuration's workers has their own."""
        return f"{store_id}.{self.owner_id or NO_OWNER}.{self.home}"

    def __repr__(self) -> str:
        return f"<{self.toolkit} for {self.owner_name or 'the operator'}>"
