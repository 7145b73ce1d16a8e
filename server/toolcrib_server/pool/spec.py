"""What makes two workers interchangeable."""

from typing import NamedTuple


class WorkerSpec(NamedTuple):
    """What a worker is for. Configurations with equal specs share workers."""

    owner_id: str
    """Empty for the operator."""
    owner_name: str
    toolkit: str
    plugin: str
    settings_json: str
    trusted: bool
    hosts: tuple[str, ...] = ()
    public_hosts: bool = True
    """With `hosts`, where it may connect unless it is trusted."""

    def __repr__(self) -> str:
        return f"<{self.toolkit} for {self.owner_name or 'the operator'}>"
