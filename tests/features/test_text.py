import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from separatrix_server.errors import InvalidInput
from separatrix_server.numerics.arrays import dense
from tests.features.frames import fit, named_features, reloaded, table


def fit_text(texts, **options):
    return fit(table(t=texts), columns={"t": "text"}, **options)


def fit_words(texts, **options):
    return fit_text(texts, weighting="tfidf", **options)


def terms(encoder):
    return [name.removeprefix("t:") for name in encoder.schema.feature_names()]


def corpus(seed, count):
    rng = np.random.default_rng(seed)
    words = np.array([f"w{number}" for number in range(300)] + ["Été", "ДА", "a", "it's,", "(x)"])
    return [" ".join(words[-rng.zipf(1.3, rng.integers(0, 40)) % 305]) for _ in range(count)]


@pytest.mark.parametrize("ngrams", [1, 2, 3])
@pytest.mark.parametrize(
    ("weighting", "peer"), [("tfidf", TfidfVectorizer), ("counts", CountVectorizer)]
)
def test_features_agree_with_scikit_learn(ngrams, weighting, peer):
    train, test = corpus(0, 2500), corpus(1, 100)
    encoder, x, _ = fit_text(train, ngrams=ngrams, weighting=weighting)
    reference = peer(ngram_range=(1, ngrams), token_pattern=r"\w+")
    expected = reference.fit_transform(train)
    assert sorted(terms(encoder)) == reference.get_feature_names_out().tolist()
    order = [reference.vocabulary_[term] for term in terms(encoder)]
    assert abs(x - expected[:, order]).max() < 1e-12
    answer = reloaded(encoder).encode(table(t=test)).x
    assert abs(answer - reference.transform(test)[:, order]).max() < 1e-12


def test_chinese_is_read_as_characters_and_their_pairs():
    encoder, _, _ = fit_text(["很好用iPhone", "不好"], weighting="counts")
    assert set(terms(encoder)) == {
        "很",
        "好",
        "用",
        "不",
        "iphone",
        "很好",
        "好用",
        "不好",
        "用iphone",
    }
    assert named_features(encoder, table(t=["好用，好"])) == {"t:好": 2, "t:用": 1, "t:好用": 1}


def test_marks_stay_in_their_words_and_emoji_are_words():
    encoder, _, _ = fit_words(["अच्छा cafe\u0301 ❤️👍"], ngrams=1)
    assert set(terms(encoder)) == {"अच्छा", "café", "❤", "👍"}


def test_max_terms_keeps_the_most_frequent_whatever_the_order_of_rows():
    texts = ["a a a b", "b c", "d", "e"]
    kept = terms(fit_words(texts, ngrams=1, max_terms=3)[0])
    assert {"a", "b"} < set(kept) and len(kept) == 3
    assert terms(fit_words(texts[::-1], ngrams=1, max_terms=3)[0]) == kept


def test_unknown_words_and_gaps_give_an_empty_row():
    encoder, _, _ = fit_words(["good film", "bad film"])
    assert not dense(encoder.encode(table(t=["zebra", None, "!!"])).x).any()


def test_a_text_column_with_no_words_adds_no_features():
    encoder, x, _ = fit(table(t=["!", "?"], n=[1.0, 2.0]), columns={"t": "text"})
    assert x.tolist() == [[1], [2]]
    assert reloaded(encoder).encode(table(t=["word"], n=[3.0])).x.tolist() == [[3]]


def test_one_long_text_in_every_row_is_refused_before_it_fills_memory():
    rows = table(t=[" ".join(f"w{number}" for number in range(2000))])
    encoder, _, _ = fit(rows, columns={"t": "text"})
    with pytest.raises(InvalidInput, match="over the limit"):
        encoder.encode(rows[np.zeros(100_000, int)])


def test_stored_hashes_keep_their_meaning():
    hashes = fit_words(["good 好"])[0].state()[1]["0.hashes"]
    assert hashes.tolist() == [735226879584347765, 6140782392881425503, 6145450903955448749]


@given(st.lists(st.text(), min_size=1, max_size=5))
def test_any_text_gives_a_unit_or_empty_row_alone_or_in_a_batch(texts):
    texts = [*texts, "word"]
    encoder, x, _ = fit_text(texts)
    lengths = np.linalg.norm(dense(x), axis=1)
    assert_allclose(lengths[lengths > 0], 1)
    assert_array_equal(dense(reloaded(encoder).encode(table(t=texts[:1])).x), dense(x)[:1])


def test_character_ngrams_and_log_counts_agree_with_scikit_learn():
    texts = [text.replace("w", "word") for text in corpus(0, 300) if text.isascii()]
    texts = [" ".join(word for word in text.split() if word[0] == "w") for text in texts]
    encoder, x, _ = fit_text(texts)
    names = [f" {term} ".replace(" *", "").replace("* ", "") for term in terms(encoder)]
    peer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True).fit(texts)
    own = [at for at, term in enumerate(terms(encoder)) if "*" in term]
    assert sorted(names[at] for at in own) == peer.get_feature_names_out().tolist()
    expected = peer.transform(texts)[:, [peer.vocabulary_[names[at]] for at in own]]
    assert abs(x[:, own] * np.sqrt(2) - expected).max() < 1e-12


def test_only_the_opening_of_a_long_text_gives_character_ngrams():
    found = terms(fit_text(["word " * 200 + "zebra"])[0])
    assert "zebra" in found and "wo*" in found and "ze*" not in found


def test_new_terms_leave_the_old_features_as_they_were():
    encoder, asked = fit_text(["good film", "bad film"])[0], table(t=["good zebra zebra"])
    larger, places = encoder.extended(table(t=["zebra"]))
    assert "zebra" in terms(reloaded(larger))
    assert_allclose(dense(larger.encode(asked).x)[:, places], dense(encoder.encode(asked).x))
