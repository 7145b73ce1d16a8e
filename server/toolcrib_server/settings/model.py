"""Every setting of a gateway, with its default."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from toolcrib._formats.library_files import check_encoding
from toolcrib._process.local import DEFAULT_ADDRESS
from toolcrib._protocol.channel import is_local
from toolcrib._protocol.errors import StartupError
from toolcrib_server.settings.providers import Name, ProviderSettings
from toolcrib_server.settings.roles import PathPatterns, RoleSettings, with_built_ins
from toolcrib_server.settings.urls import check_base_url, check_url
from toolcrib_worker._settings.host import PluginsFile
from toolcrib_worker._settings.section import Section

Seconds = Annotated[float, Field(gt=0, le=30 * 86_400)]
Count = Annotated[int, Field(ge=1)]


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Read `HOST:PORT`, or a port alone for loopback. Raises `ValueError`."""
        host, _, port = text.strip().rpartition(":")
        if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
            raise ValueError("must be HOST:PORT, such as 127.0.0.1:7411")
        return cls(host.strip("[]") or "127.0.0.1", int(port))

    def to_dial(self) -> "Address":
        """Where a client on this machine finds a listener with this address."""
        return self._replace(host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _address(text: str) -> str:
    return str(Address.parse(text))


def _address_or_off(text: str) -> str:
    return "off" if text.strip().lower() == "off" else _address(text)


class Limits(Section):
    max_workers: Count = 256
    workers_per_user: Count = 32
    worker_idle_seconds: Seconds = 600
    worker_start_seconds: Seconds = 30
    """For importing a plugin, and for setting a configuration up."""
    cancel_grace_seconds: Seconds = 5
    """How long a tool may run on after it was cancelled before its worker is replaced."""
    call_seconds: Seconds = 300
    """The timeout of a call that names none."""
    stream_seconds: Seconds = 3600
    """The same, for a call whose chunks are read as they come."""
    queued_calls: Count = 4096
    """Calls that may wait for one configuration's workers."""
    buffer_mib: Count = 512
    """Arguments, events and results in the gateway's memory. One user may fill a quarter."""
    session_idle_seconds: Seconds = 1800
    sessions_per_user: Count = 10_000
    configurations_per_scope: Count = 200
    users_per_origin: Count = 100_000
    """End users of one backend, and users of the identity provider."""
    approval_seconds: Seconds = 3600
    """How long a request may wait to be decided and used."""
    pending_approvals: Count = 1000
    """For one user."""
    drain_seconds: Seconds = 30
    """How long running calls may take after SIGTERM."""
    unready_seconds: Annotated[float, Field(ge=0, le=3600)] = 0
    """How long before that it serves on while it says that it is not ready."""
    rebalance_seconds: Annotated[float, Field(ge=1, le=7 * 86_400)] = 300
    """The age at which a replica asks a CallTools stream to move."""
    connection_seconds: Annotated[float, Field(ge=0, le=7 * 86_400)] = 0
    """The same for a gRPC connection. Zero is never, which suits a balancer of requests."""


class OperatorToolkit(Section):
    toolkit: str
    name: str = ""
    config: dict[str, Any] = Field(default={}, repr=False)


class LibraryFolders(Section):
    """Folders whose files every user may read."""

    resources: str = ""
    prompts: str = ""
    encoding: Annotated[str, AfterValidator(check_encoding)] = ""
    """Of text that is not Unicode. Without it, such a file's is guessed, with a warning."""

    def anchor(self, folder: Path) -> None:
        for name in ("resources", "prompts"):
            if given := getattr(self, name):
                path = os.path.realpath(folder / Path(given).expanduser())
                if folder.resolve().is_relative_to(path):
                    raise StartupError(
                        f"library.{name}: {path} holds the gateway's settings, which every user "
                        f"could then read. Give the {name} a folder of their own."
                    )
                setattr(self, name, path)


class Oidc(Section):
    """An identity provider whose access tokens are taken as keys."""

    issuer: Annotated[str, AfterValidator(check_url)]
    audience: str = Field(min_length=1)
    jwks_url: Annotated[str, AfterValidator(check_url)] = ""
    """By default the issuer's discovery document says."""
    role_claim: str = "role"
    """With dots for a nested claim."""
    role_map: dict[str, str] = {}
    """From the claim's values to roles. The first entry that a token has counts."""
    default_role: str = ""

    @field_validator("default_role")
    @classmethod
    def _is_not_admin(cls, role: str) -> str:
        if role == "admin":
            raise ValueError("cannot be admin. Grant that to one of the claim's values in role_map")
        return role


class TlsFiles(Section):
    """The PEM files of a listener."""

    cert: str = Field(min_length=1)
    """Its certificate, followed by any intermediate ones."""
    key: str = Field(min_length=1)
    client_ca: str = ""
    """If it is set, every caller needs a certificate from one of these authorities."""

    def anchor(self, folder: Path) -> None:
        for name, given in dict(self).items():
            if given:
                setattr(self, name, str(folder / Path(given).expanduser()))


class Settings(PluginsFile):
    listen: Annotated[str, AfterValidator(_address)] = DEFAULT_ADDRESS
    http: Annotated[str, AfterValidator(_address_or_off)] = "127.0.0.1:7412"
    worker_listen: Annotated[str, AfterValidator(_address_or_off)] = "off"
    """Where remote worker hosts and their workers dial in."""
    tls: TlsFiles | None = None
    """For `listen` and `http`."""
    worker_tls: TlsFiles | None = None
    local_host: bool = True
    store: Annotated[str, AfterValidator(str.strip)] = Field(default="", repr=False)
    toolkits: list[OperatorToolkit] = []
    deferred: PathPatterns = []
    """Tools that are found by search, and left out of plain lists."""
    library: LibraryFolders = LibraryFolders()
    roles: Annotated[dict[str, RoleSettings], AfterValidator(with_built_ins)] = Field(
        default={}, validate_default=True
    )
    oidc: Oidc | None = None
    providers: dict[Name, ProviderSettings] = {}
    public_url: Annotated[str, AfterValidator(check_base_url)] = ""
    """Where browsers reach `http`. By default its own address, if that is on loopback."""
    audit_days: Annotated[float, Field(ge=0)] = 90
    """How long audit rows and recordings are kept. Zero is for ever."""
    log_calls: Annotated[
        Literal["auto", "none", "failed", "all"], BeforeValidator(lambda v: str(v).lower())
    ] = "auto"
    """Which calls get a line in the log. `auto` is `failed` in a JSON log, and otherwise `none`."""
    limits: Limits = Limits()

    @property
    def is_replica(self) -> bool:
        """Whether other gateways may share its store."""
        return bool(self.store)

    def anchor(self, folder: Path, plugin_files: Sequence[Path]) -> None:
        super().anchor(folder, plugin_files)
        self.library.anchor(folder)
        for files in filter(None, [self.tls, self.worker_tls]):
            files.anchor(folder)

    def refuse_plaintext(self) -> None:
        """Raises `StartupError` if a listener beyond loopback has no TLS."""
        for name, section in (("listen", "tls"), ("http", "tls"), ("worker_listen", "worker_tls")):
            address = getattr(self, name)
            if address != "off" and not is_local(address) and not getattr(self, section):
                raise StartupError(
                    f"{name}: {address} is beyond loopback, so keys and data would cross the "
                    f"network unencrypted. Set `{section}: {{cert: FILE, key: FILE}}` in "
                    "toolcrib.yaml or, if the network is private, pass --allow-plaintext."
                )

    @field_validator("oidc")
    @classmethod
    def _names_roles(cls, oidc: Oidc | None, info: ValidationInfo) -> Oidc | None:
        named = {oidc.default_role, *oidc.role_map.values()} - {""} if oidc else set()
        if "roles" in info.data and (unknown := named - info.data["roles"].keys()):
            raise ValueError(f'names the role "{min(unknown)}", which is not under `roles`')
        return oidc

    @field_validator("local_host")
    @classmethod
    def _some_host_can_attach(cls, wanted: bool, info: ValidationInfo) -> bool:
        if not wanted and info.data.get("worker_listen") == "off":
            raise ValueError("false needs `worker_listen`, or no worker could ever run")
        return wanted
