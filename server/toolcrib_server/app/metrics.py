"""The Prometheus metrics, read from the gateway's parts when they are asked for."""

from collections import Counter
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from toolcrib._protocol.limits import MIB
from toolcrib_server.app.services import Services
from toolcrib_server.pool.worker import State
from toolcrib_server.telemetry.counts import BOUNDS

_TOOL = ("toolkit", "configuration", "tool")
_EDGES = [*(str(float(bound)) for bound in BOUNDS), "+Inf"]
_VERSION = version("toolcrib")


class Snapshot(Collector):
    """Taken on the event loop, so that it can be put into words on a thread."""

    def __init__(self, services: Services) -> None:
        self._metrics = [*_calls(services), *_workers(services), *_gateway(services)]

    def collect(self) -> list[Metric]:
        return self._metrics

    def render(self, accept: str) -> tuple[bytes, str]:
        """The body and its content type, for a request with this `Accept` header."""
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        encode, content_type = choose_encoder(accept)
        return encode(registry), content_type


def _calls(services: Services) -> Iterator[Metric]:
    calls = CounterMetricFamily("toolcrib_calls", "Calls that have ended.", labels=_TOOL)
    errors = CounterMetricFamily(
        "toolcrib_call_errors", "Calls that failed.", labels=(*_TOOL, "code")
    )
    unknown = CounterMetricFamily(
        "toolcrib_unknown_outcomes", "Writes that were cut short.", labels=_TOOL
    )
    latency = HistogramMetricFamily(
        "toolcrib_call_duration_seconds", "From a call's arrival to its result.", labels=_TOOL
    )
    for labels, tally in services.pipeline.counts.tallies.items():
        calls.add_metric(labels, sum(tally.buckets))
        unknown.add_metric(labels, tally.unknown_outcomes)
        buckets = list(zip(_EDGES, accumulate(tally.buckets), strict=True))
        latency.add_metric(labels, buckets, tally.seconds)
        for code, count in tally.errors.items():
            errors.add_metric((*labels, code), count)
    yield from (calls, errors, unknown, latency)


def _workers(services: Services) -> Iterator[Metric]:
    pool, toolkits = services.pool, services.hosts.toolkits
    # Zeros from the start, or `increase()` would miss a series' first event.
    states = Counter({(t, s.value): 0 for t in toolkits for s in State if s is not State.GONE})
    states.update((worker.spec.toolkit, worker.state.public.value) for worker in pool.workers)
    restarts = Counter({(t, why): 0 for t in toolkits for why in ("crash", "stuck", "admin")})
    restarts.update(pool.restarts)
    queued = Counter({(toolkit,): 0 for toolkit in toolkits})
    for group in pool.groups:
        queued[(group.spec.toolkit,)] += group.waiting
    yield _filled(
        GaugeMetricFamily("toolcrib_workers", "Worker processes.", labels=("toolkit", "state")),
        states,
    )
    yield _filled(
        CounterMetricFamily(
            "toolcrib_worker_restarts",
            "Workers that crashed, got stuck, or were restarted by an admin.",
            labels=("toolkit", "cause"),
        ),
        restarts,
    )
    yield _filled(
        GaugeMetricFamily(
            "toolcrib_queued_calls", "Calls that wait for a worker.", labels=("toolkit",)
        ),
        queued,
    )


def _gateway(services: Services) -> Iterator[Metric]:
    pipeline, limits = services.pipeline, services.settings.limits
    for name, meaning, value in (
        ("running_calls", "Calls in progress, queued ones included.", pipeline.counts.running),
        ("buffer_bytes", "Call data in memory.", pipeline.buffered_bytes),
        ("buffer_limit_bytes", "limits.buffer_mib.", limits.buffer_mib * MIB),
        ("workers_limit", "limits.max_workers.", limits.max_workers),
        ("worker_hosts", "Worker hosts that are attached.", len(services.hosts.attached)),
        ("queued_audit_rows", "Audit rows that wait for the store.", services.audit.waiting),
        ("store_cut_off", "1 while out of touch with the store.", services.store.changes.cut_off),
    ):
        yield GaugeMetricFamily(f"toolcrib_{name}", meaning, int(value))
    yield InfoMetricFamily("toolcrib_build", "The gateway's version.", {"version": _VERSION})


def _filled(
    family: GaugeMetricFamily | CounterMetricFamily,
    values: Mapping[tuple[str], int] | Mapping[tuple[str, str], int],
) -> Metric:
    for labels, value in values.items():
        family.add_metric(labels, value)
    return family
