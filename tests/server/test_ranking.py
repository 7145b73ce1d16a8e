from hypothesis import given
from hypothesis import strategies as st

from toolcrib_server.ranking import Index, rank, words


def search(query, **documents):
    index = Index()
    for key, text in documents.items():
        index.add(key, [(text, 1)])
    return [key for _, key in rank(query, [(index, ())])]


def test_names_are_taken_apart_and_stemmed():
    assert words("listInvoices db_queries Café") == words("list invoice DB query cafe")


def test_a_rare_word_outweighs_a_common_one():
    found = search("list refunds", a="list customers", b="create refund", c="list orders")
    assert found[0] == "b"


def test_a_prefix_matches_less_than_the_word():
    assert search("pay", a="payment", b="pay", c="repay") == ["b", "a"]


@given(st.lists(st.text(), min_size=1, max_size=8), st.integers(0))
def test_a_document_is_found_by_its_own_text(texts, at):
    at %= len(texts)
    found = search(texts[at], **{f"d{n}": text for n, text in enumerate(texts)})
    assert (f"d{at}" in found) == bool(words(texts[at]))
