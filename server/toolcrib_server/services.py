"""The parts of a running gateway that doors use."""

from dataclasses import dataclass

from toolcrib_server.access.host_tokens import HostTokens
from toolcrib_server.access.users import Users
from toolcrib_server.calls.pipeline import Pipeline
from toolcrib_server.catalog.configure import Configurer
from toolcrib_server.catalog.opening import Opener
from toolcrib_server.catalog.scopes import Scopes
from toolcrib_server.catalog.sessions import Sessions
from toolcrib_server.catalog.views import Views
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.pool import Pool
from toolcrib_server.settings.model import Settings
from toolcrib_server.store.database import Store


@dataclass(frozen=True, kw_only=True)
class Services:
    settings: Settings
    store: Store
    users: Users
    host_tokens: HostTokens
    hosts: Hosts
    pool: Pool
    scopes: Scopes
    views: Views
    sessions: Sessions
    configurer: Configurer
    opener: Opener
    pipeline: Pipeline
