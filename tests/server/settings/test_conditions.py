import decimal
import operator
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcrib_server.settings.conditions import Condition

OPERATORS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, ">": operator.gt}


@given(
    st.decimals(-(10**6), 10**6, places=2),
    st.sampled_from(["0", "1e-25", "-1e-25", "1e-15", "-1e-9", "0.01", "-3", "1e30"]),
    st.sampled_from(list(OPERATORS)),
)
def test_a_number_compares_with_a_bound_as_decimals_do(bound, offset, sign):
    with decimal.localcontext(prec=80):
        amount = bound + Decimal(offset)
    holds = Condition(f"args.n {sign} {bound}").holds({"args": {"n": amount}})
    assert holds is OPERATORS[sign](amount, bound)


@pytest.mark.parametrize(
    ("source", "arguments"),
    [
        ("args.n < 5", {}),
        ("args.n < 5", {"n": "4"}),
        ("args.n", {"n": 1}),
        (
            "args.a <= args.b",
            {"a": Decimal("1.00000000000000000002"), "b": Decimal("1.00000000000000000001")},
        ),
    ],
)
def test_what_cannot_be_evaluated_has_no_outcome(source, arguments):
    assert Condition(source).holds({"args": arguments}) is None


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("args.n <", "not valid CEL, at 1:"),
        ("arg.n < 5", 'names "arg"'),
        ("user.rol == 'a'", 'Did you mean "role"'),
        ("args.n < 1.00000000000000000001", "more digits"),
    ],
)
def test_a_mistake_is_refused_when_the_file_is_read(source, advice):
    with pytest.raises(ValueError, match=advice):
        Condition(source)


def test_loops_and_strings_may_name_anything():
    condition = Condition("args.to.all(each, each.endsWith('user.example'))")
    assert condition.holds({"args": {"to": ["ana@user.example"]}})
