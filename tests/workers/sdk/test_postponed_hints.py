"""Hints under `from __future__ import annotations`, where each is a string."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, NotRequired, TypedDict

import pytest

from tests.workers.sdk.calling import data_of, spec_of
from toolcrib_worker import Context, PluginError, Toolkit
from toolcrib_worker.testing import running

if TYPE_CHECKING:
    from fractions import Fraction


class Span(TypedDict):
    start: date
    end: NotRequired[date]


@dataclass
class Share:
    part: Fraction


async def test_hints_are_resolved_and_the_context_is_injected():
    def tool(context: Context, span: Span) -> tuple[str, int]:
        return context.user_id, span["start"].year

    assert await data_of(tool, {"span": {"start": "2024-01-01"}}) == ["tester", 2024]
    assert list(tool.spec.input_schema["properties"]) == ["span"]


async def test_a_hint_may_name_a_local_class_that_names_another():
    @dataclass
    class Inner:
        n: int

    @dataclass
    class Outer:
        inner: Inner

    toolkit = Toolkit("kit")

    @toolkit.tool(side_effects="none")
    def double(value: Outer) -> Outer:
        return Outer(Inner(2 * value.inner.n))

    async with running(toolkit) as kit:
        assert (await kit.call("double", {"value": {"inner": {"n": 2}}})).data["inner"] == {"n": 4}


def direct(amount: Fraction): ...
def nested(amount: Share): ...
def returned() -> Share: ...


@pytest.mark.parametrize(
    ("tool", "place"), [(direct, '"amount"'), (nested, '"amount"'), (returned, "the return value")]
)
def test_an_unresolvable_hint_fails_at_load_naming_its_place(tool, place):
    with pytest.raises(PluginError, match=f"{place} cannot be resolved.*Fraction.*TYPE_CHECKING"):
        spec_of(tool)
