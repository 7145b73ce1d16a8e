"""`ctx.auth.get_token`: which workers may have the calling user's token."""

from typing import Any

from toolcrib import ErrorCode
from toolcrib._formats.suggest import quote
from toolcrib_server.call.call import Call, Callback
from toolcrib_server.catalog.drafts import token_objection
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.worker import Worker
from toolcrib_server.refusal import Refusal
from toolcrib_server.vault.vault import Vault


def vault_methods(vault: Vault, hosts: Hosts) -> dict[str, Callback]:
    async def token(call: Call, params: dict[str, Any]) -> str:
        assert call.target is not None
        name, entry = str(params.get("provider")), call.target.entry
        own, worker = entry.configuration, _worker_of(call, hosts)
        rejected = str(params.get("rejected", ""))
        if (
            (source := own.sign_in)
            and worker.spec.trusted
            and worker.spec.owner_id == call.caller.id
        ):
            worker.redact.add(
                [found := await vault.source_token(call.caller, own.name, source, rejected)]
            )
            return found
        if not _declares(worker, name) or worker.spec.owner_id != call.caller.id:
            raise Refusal(
                ErrorCode.DENIED,
                f'The toolkit "{own.toolkit}" has not declared the provider {quote(name)}. '
                "Its author should add it to `Toolkit(oauth=...)`, or mark the setting that "
                "names it with `ProviderName()`.",
            )
        provider = vault.provider(name)
        if why := token_objection({name: provider.settings}, name, own, admin=worker.spec.trusted):
            raise Refusal(ErrorCode.DENIED, why)
        scopes = worker.offer.oauth.get(name, ())
        found = await vault.token(call.caller, provider, scopes, rejected)
        worker.redact.add([found])
        return found

    return {"auth.token": token}


def _worker_of(call: Call, hosts: Hosts) -> Worker:
    flight = call.in_flight
    assert flight is not None
    for host in hosts.attached:
        for worker in host.processes.values():
            if isinstance(worker, Worker) and worker.in_flight.get(flight.number) is flight:
                return worker
    raise Refusal(ErrorCode.TOOL_ERROR, "A token is given only while its call runs.")


def _declares(worker: Worker, provider: str) -> bool:
    offer, spec = worker.offer, worker.spec
    return provider in offer.oauth or provider in offer.providers_named_in(spec.settings_json)
