from hypothesis import given
from hypothesis import strategies as st

from toolcrib_server.search.ranking import Index, count_words, excerpt, rank, words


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


def test_a_name_with_a_capital_inside_is_found_however_it_is_typed():
    assert search("github", a="GitHub", b="other") == search("GitHub", a="github") == ["a"]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.none() | st.text("ab c", max_size=20))))
def test_an_index_that_was_changed_equals_one_built_afresh(changes):
    changed, fresh = Index(), Index()
    for key, text in changes:
        changed.remove(key) if text is None else changed.add(key, [(text, 1)])
    for key, text in dict(changes).items():
        if text is not None:
            fresh.add(key, [(text, 1)])
    assert vars(changed) == vars(fresh)


def test_no_word_is_cut_where_a_long_text_is():
    assert count_words([("walrus " * 10_000, 2)]) == {words("walrus")[0]: 20_000}


def test_an_excerpt_shows_where_the_words_come_together():
    text = "A refund. " + "Filler goes on. " * 100 + "Refund\nqueries go to Ana. " + "End. " * 99
    shown = excerpt(text, "refund query")
    assert "Refund queries go to Ana." in shown
    assert len(shown) <= 240


@given(st.text(), st.text())
def test_an_excerpt_is_a_part_of_the_text(text, query):
    assert excerpt(text, query) in " ".join(text.split())
