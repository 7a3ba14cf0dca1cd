"""How reasons are cut into replies that a stock client accepts."""

from collections.abc import Callable, Iterator

import numpy as np

from separatrix_server.errors import OverLimit, byte_count
from separatrix_server.features.encoder import Rows
from separatrix_server.numerics.arrays import Array, row_slice
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.reasons.explainer import Explainer, Reasons

REPLY_BYTES = 3 * 2**20  # under the 4 MiB that a stock client accepts
# Upper bounds on the wire. A row has a label's framing, a base, a score and a count; a sparse
# contribution has a position; a word has a column, a contribution and its own framing.
_ROW_BYTES, _SPARSE_BYTES, _WORD_BYTES = 48, 13, 18


def _least_row_bytes(predictor: Predictor, is_sparse: bool) -> int:
    """The size of a row's reasons, but for its words and its sparse contributions."""
    return _ROW_BYTES + predictor.longest_label + (0 if is_sparse else 8 * predictor.inputs)


def _row_bytes(predictor: Predictor, reasons: Reasons) -> Array:
    contributions = reasons.contributions
    is_sparse = not isinstance(contributions, np.ndarray)
    sizes = np.full(len(reasons.labels), _least_row_bytes(predictor, is_sparse))
    if not isinstance(contributions, np.ndarray):
        sizes += _SPARSE_BYTES * np.diff(contributions.indptr).astype(np.int64)
    if reasons.words:
        sizes += [sum(_WORD_BYTES + len(word.encode()) for _, word in row) for row in reasons.words]
    return sizes


def _part(reasons: Reasons, rows: slice) -> Reasons:
    """Consecutive rows. The counts of filled and unseen values go with the first of all."""
    labels, base, scores, contributions, words, filled, unseen = reasons
    counts = (0, 0) if rows.start else (filled, unseen)
    own = row_slice(contributions, rows)
    return Reasons(labels[rows], base[rows], scores[rows], own, words[rows], *counts)


def _room(predictor: Predictor) -> int:
    """What a reply has for its rows, beside the names of the columns."""
    return REPLY_BYTES - sum(len(column.name.encode()) + 4 for column in predictor.columns)


def in_replies(
    predictor: Predictor, rows: Rows, before_each: Callable[[], None]
) -> Iterator[Reasons]:
    """The rows' reasons, in parts that each fit a reply or else are one row."""
    room = _room(predictor)
    for reasons in Explainer(predictor).explain_in_blocks(rows, before_each):
        ends, start = np.cumsum(_row_bytes(predictor, reasons)), 0
        while start < len(ends):
            limit = room + (ends[start - 1] if start else 0)
            stop = max(start + 1, int(ends.searchsorted(limit, "right")))
            yield _part(reasons, slice(start, stop))
            start = stop


def for_one_reply(
    predictor: Predictor, rows: Rows, before_each: Callable[[], None]
) -> list[Reasons]:
    """The rows' reasons, in blocks. It refuses as soon as it knows that they will not fit."""
    explainer, count, room = Explainer(predictor), rows.shape[0], _room(predictor)

    def check(size: int) -> None:
        if size > room and count > 1:
            raise OverLimit(
                f"the reasons for {count:,} rows would take over the {byte_count(REPLY_BYTES)} "
                "that one reply may hold. Send fewer rows at a time, or use ExplainStream",
                "REPLY_TOO_LARGE",
            )

    check(count * _least_row_bytes(predictor, explainer.gives_sparse(rows)))
    blocks, size = [], 0
    for reasons in explainer.explain_in_blocks(rows, before_each):
        size += int(_row_bytes(predictor, reasons).sum())
        check(size)
        blocks.append(reasons)
    return blocks
