import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from separatrix_server.app.monitoring.feedback.ids import id_keys
from separatrix_server.numerics.hashing import key_order


def test_keys_never_change_since_they_are_stored():
    """The first is SplitMix64's first number from the seed 0."""
    assert id_keys(["0", "order-000000042"], 2).tolist() == [0xE220A8397B1DCDAF, 0x54A3FF1B62485A97]


@given(st.lists(st.integers(-(2**63), 2**63 - 1)))
def test_an_integer_has_the_key_of_its_digits(values):
    values += [0, -(2**63), 2**63 - 1]
    texts, count = [str(value) for value in values], len(values)
    for ending in ("", ".0", ".00"):
        written = [text + ending for text in texts]
        assert np.array_equal(id_keys(np.array(values), count), id_keys(written, count))


def test_other_spellings_are_other_ids():
    texts = ["0", "-0", "00", "7", "07", "+7", "7.", " 7", "-", "-7", "a", "A", "é", "e\u0301"]
    texts += ["7.000", "07.0", "7.10", "7.1", "7,0", ".0", ".00", "-.0", "a.0", "70", "700"]
    texts += [str(n) for n in (2**63, -(2**63), 2**64, 2**64 + 7, -(2**63) - 1, 2**63 - 1)]
    texts += [f"order-{n:x}" for n in range(50_000)]
    assert len(set(id_keys(texts, len(texts)).tolist())) == len(texts)


@given(st.lists(st.integers(0, 20) | st.integers(0, 2**64 - 1)))
def test_the_order_of_keys_is_numpys_stable_one(values):
    keys = np.array(values, np.uint64)
    assert np.array_equal(key_order(keys), np.argsort(keys, kind="stable"))
