"""Every setting of a gateway, with its default."""

import base64
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from toolcrib._formats.excerpts import MAX_RESULT_CHARS
from toolcrib._formats.library_files import check_encoding
from toolcrib._process.local import DEFAULT_ADDRESS
from toolcrib._protocol.channel import is_local
from toolcrib._protocol.errors import StartupError
from toolcrib_server.settings.providers import Name, ProviderSettings, Scope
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
    """Past it, the longest idle one is evicted. If none falls idle within 3 s, `OVERLOADED`."""
    workers_per_user: Count = 32
    """The same, among one user's workers."""
    worker_idle_seconds: Seconds = 600
    """How long an unused worker lives."""
    worker_start_seconds: Seconds = 30
    """For importing a plugin, or setting a configuration up. Past it, `WORKER_UNAVAILABLE`."""
    cancel_grace_seconds: Seconds = 5
    """How long a tool may run on after it was cancelled before its worker is replaced."""
    call_seconds: Seconds = 300
    """The timeout of a call that names none."""
    stream_seconds: Seconds = 3600
    """The same, for a call whose chunks are read as they come."""
    queued_calls: Count = 4096
    """One user's calls that may wait for one configuration's workers. Past it, `OVERLOADED`."""
    buffer_mib: Count = 512
    """Requests and results in memory. One user may fill a quarter. Past it, `OVERLOADED`."""
    result_chars: Annotated[int, Field(ge=1000)] = MAX_RESULT_CHARS
    """Characters of one result over MCP, text and structured content together. The rest is cut."""
    session_idle_seconds: Seconds = 1800
    """The default, and longest, idle time of a session. Past it, `SESSION_EXPIRED`."""
    sessions_per_user: Count = 10_000
    """Open sessions. Past it, `LIMIT_REACHED`."""
    configurations_per_scope: Count = 200
    """Configurations of one user, or of one session. Past it, `LIMIT_REACHED`."""
    users_per_origin: Count = 100_000
    """End users of one backend, or users of the identity provider. Past it, `LIMIT_REACHED`."""
    approval_seconds: Seconds = 3600
    """How long a request may wait to be decided and used."""
    pending_approvals: Count = 1000
    """One user's undecided requests. Past it, `OVERLOADED`."""
    drain_seconds: Seconds = 30
    """How long running calls may take after SIGTERM."""
    unready_seconds: Annotated[float, Field(ge=0, le=3600)] = 0
    """How long it first serves on after SIGTERM while `/readyz` fails, so a balancer notices."""
    rebalance_seconds: Annotated[float, Field(ge=1, le=7 * 86_400)] = 300
    """The age at which a replica asks the client of a `CallTools` stream to open another."""
    connection_seconds: Annotated[float, Field(ge=0, le=7 * 86_400)] = 0
    """The same for a gRPC connection. Zero is never, which suits a balancer of requests."""


class OperatorToolkit(Section):
    toolkit: str
    """A toolkit's name or alias."""
    name: str = ""
    """Starts its tools' paths. By default the toolkit's name."""
    config: dict[str, Any] = Field(default={}, repr=False)
    """The toolkit's settings. A mistake stops the start; an upstream that is down is retried."""


class LibraryFolders(Section):
    """Folders whose files every user may read."""

    resources: str = ""
    """A folder of documents."""
    prompts: str = ""
    """A folder of prompt templates."""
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
    """What `iss` must say. A token also needs `sub` and `exp`."""
    audience: str = Field(min_length=1)
    """What `aud` must say, unless it is the URL of this gateway's `/mcp`."""
    scopes: list[Scope] = Field(["openid"], min_length=1)
    """What MCP clients are told to ask the issuer for. A token's rights come from its role."""
    jwks_url: Annotated[str, AfterValidator(check_url)] = ""
    """Where its public keys are. By default the issuer's discovery document says."""
    role_claim: str = "role"
    """The claim that holds a role or a list of them, with dots for a nested claim."""
    role_map: dict[str, str] = {}
    """From the claim's values to roles. The first entry that a token has counts. Without it, the
    claim must name one role other than `admin`."""
    default_role: str = ""
    """For a token that names no role; never `admin`. Without it, such a token is refused."""

    @field_validator("default_role")
    @classmethod
    def _is_not_admin(cls, role: str) -> str:
        if role == "admin":
            raise ValueError("cannot be admin. Grant that to one of the claim's values in role_map")
        return role


class TlsFiles(Section):
    """The PEM files of a listener."""

    cert: str = Field(min_length=1)
    """Its certificate, which lists every name that callers use, then any intermediate ones."""
    key: str = Field(min_length=1)
    """Its private key, with no passphrase: RSA, P-256 or P-384. It may be the same file."""
    client_ca: str = ""
    """If it is set, every caller needs a certificate from one of these authorities."""

    def anchor(self, folder: Path) -> None:
        for name, given in dict(self).items():
            if given:
                setattr(self, name, str(folder / Path(given).expanduser()))


def _signing_key(secret: str) -> bytes:
    if not secret.startswith("whsec_"):
        return secret.encode()
    try:
        return base64.b64decode(secret.removeprefix("whsec_") + "==")
    except ValueError:
        raise ValueError("must have base64 after whsec_") from None


class Webhook(Section):
    url: Annotated[str, AfterValidator(check_url)] = Field(repr=False)
    """Where new, decided and expired approvals are posted."""
    secret: str = Field(default="", repr=False)
    """Signs them as Standard Webhooks. After `whsec_` it is base64; any other is used as it is."""

    @field_validator("secret")
    @classmethod
    def _decodes(cls, secret: str) -> str:
        _signing_key(secret)
        return secret

    @property
    def signing_key(self) -> bytes:
        return _signing_key(self.secret)


class Settings(PluginsFile):
    listen: Annotated[str, AfterValidator(_address)] = DEFAULT_ADDRESS
    """The gRPC address. Port 0 picks a free one."""
    http: Annotated[str, AfterValidator(_address_or_off)] = "127.0.0.1:7412"
    """The address of MCP, the console, probes and metrics, or `off`."""
    worker_listen: Annotated[str, AfterValidator(_address_or_off)] = "off"
    """The `HOST:PORT` where remote worker hosts and their workers dial in."""
    tls: TlsFiles | None = None
    """For `listen` and `http`. Without it, an address beyond loopback takes `--allow-plaintext`."""
    worker_tls: TlsFiles | None = None
    """The same, for `worker_listen`."""
    local_host: bool = True
    """False runs no plugin beside the gateway, and needs `worker_listen`."""
    store: Annotated[str, AfterValidator(str.strip)] = Field(default="", repr=False)
    """A PostgreSQL URL, for replicas. By default the store is SQLite, in the data directory."""
    toolkits: list[OperatorToolkit] = []
    """The operator's configurations."""
    deferred: PathPatterns = []
    """Patterns of tools that are found by search, and left out of plain lists."""
    search: Annotated[Literal["lexical", "semantic"], BeforeValidator(lambda v: str(v).lower())] = (
        "lexical"
    )
    """`semantic` also finds tools and resources by meaning. It needs the extra `[search]`."""
    search_model: Path | None = None
    """A folder that has that search's model, so that it is not downloaded."""
    library: LibraryFolders = LibraryFolders()
    """Folders whose files every user may read."""
    roles: Annotated[dict[str, RoleSettings], AfterValidator(with_built_ins)] = Field(
        default={}, validate_default=True
    )
    """What each kind of user may do, by the role's name."""
    notifications: Annotated[list[Webhook], Field(max_length=20)] = []
    """Webhooks that are told about approvals."""
    oidc: Oidc | None = None
    """An identity provider whose tokens work as keys."""
    providers: dict[Name, ProviderSettings] = {}
    """The OAuth and API-key providers that users connect, by name."""
    public_url: Annotated[str, AfterValidator(check_base_url)] = ""
    """Where browsers and MCP clients reach `http`. By default its address, if on loopback."""
    audit_days: Annotated[float, Field(ge=0)] = 90
    """How long audit rows and recordings are kept. Zero is for ever."""
    log_calls: Annotated[
        Literal["auto", "none", "failed", "all"], BeforeValidator(lambda v: str(v).lower())
    ] = "auto"
    """Which calls get a line in the log. `auto` is `failed` in a JSON log, and otherwise `none`."""
    limits: Limits = Limits()
    """Bounds on workers, calls and sessions."""

    @property
    def is_replica(self) -> bool:
        """Whether other gateways may share its store."""
        return bool(self.store)

    def anchor(self, folder: Path, plugin_files: Sequence[Path]) -> None:
        super().anchor(folder, plugin_files)
        self.library.anchor(folder)
        if self.search_model:
            self.search_model = folder / self.search_model.expanduser()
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
