import json

from hypothesis import given, settings
from hypothesis import strategies as st

from separatrix_server.web.json.pieces import load, load_in_pieces

strings = st.text('ab[]{},:"\\%é', max_size=4)
documents = st.recursive(
    st.none() | st.integers(0, 99) | strings,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(strings, inner, max_size=4),
    max_leaves=12,
)
noises = st.sampled_from(["", "", ",", "[", "]", "}", "][", '"', "\\", " ", '"a": 0, "a": 1,', "1"])


def outcome(read, *arguments):
    try:
        return read(*arguments)
    except ValueError:
        return ValueError


@settings(max_examples=300)
@given(documents, noises, st.integers(0, 1), st.integers(1, 12), st.randoms(use_true_random=False))
def test_pieces_are_read_and_refused_as_the_whole_is(document, noise, cut, piece_bytes, rng):
    text = json.dumps([document, {"k": document}])
    at = rng.randrange(len(text) + 1)
    changed = (text[:at] + noise + text[at + cut :]).encode()
    assert outcome(load_in_pieces, changed, piece_bytes, lambda: None) == outcome(load, changed)
