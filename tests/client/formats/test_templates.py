import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib import InvalidRequestError, LimitError
from toolcrib._formats.templates import render, slots_in

VALUES = st.one_of(st.text(), st.sampled_from(["{{a}}", "{{b}}", r"\1", r"\g<0>", "}}", "{{"]))


@given(st.text().filter(lambda text: "{" not in text), VALUES, VALUES)
def test_values_go_in_as_they_are_and_are_never_expanded(text, a, b):
    template = text.join(["{{a}}", "{{ b }}", "{{a}}"])
    assert render("p", template, {"a": a, "b": b}) == text.join([a, b, a])


@given(st.text("{} a1."))
def test_a_text_without_slots_is_unchanged_and_each_slot_is_filled(template):
    slots = slots_in(template)
    rendered = render("p", template, dict.fromkeys(slots, "#"))
    assert (rendered == template) == (not slots)
    assert slots_in(rendered) == []


def test_other_braces_are_text():
    template = '{"a": {"b": {{n}}}} {{}} {{ 1 + 2 }} {x} {{größe}}'
    assert render("p", template, {"n": [1, True], "größe": ""}) == (
        '{"a": {"b": [1,true]}} {{}} {{ 1 + 2 }} {x} '
    )


def test_every_missing_value_is_named():
    with pytest.raises(InvalidRequestError, match=r'"name", "city"\. It has no slot "nmae"'):
        render("p", "{{name}} {{city}} {{n}}", {"nmae": "x", "city": None, "n": 0})


def test_a_huge_result_is_refused_before_it_is_made():
    with pytest.raises(LimitError, match="2 MiB"):
        render("p", "{{a}}" * 50_000, {"a": "x" * 10_000_000})
