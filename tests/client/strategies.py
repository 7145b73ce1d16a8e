"""Generated JSON, for the tests of everything that reads or writes it."""

from hypothesis import strategies as st

texts = st.text(max_size=12)
scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**80), 2**80)
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=8,
)

number_texts = st.builds(
    "{}{}{}{}".format,
    st.sampled_from(["", "-"]),
    st.integers(1, 10**30),
    st.just("") | st.text("0123456789", min_size=1, max_size=30).map(".{}".format),
    st.just("") | st.builds("{}{}".format, st.sampled_from(["e", "E+", "e-"]), st.integers(0, 999)),
)

_TOKENS = [*'{}[]:,"\\ -.e01', '"a"', "null", "true", "NaN", "1e999", '"\\ud800"', "\ufeff"]
almost_json = st.lists(st.sampled_from(_TOKENS), max_size=10).map("".join)
