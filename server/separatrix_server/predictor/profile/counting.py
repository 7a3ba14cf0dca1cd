"""From answered rows, in batches of any size and form, to one vector of counts."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
from scipy import sparse

from separatrix.table import Column, Table, factorize
from separatrix_server.features.encoder import Rows
from separatrix_server.numerics.arrays import Array, Matrix, as_matrix
from separatrix_server.predictor.blocks import map_blocks
from separatrix_server.predictor.predictor import Answer, Predictor


def count(
    predictor: Predictor, batches: Sequence[Rows], answers: Sequence[Answer] | None = None
) -> Array:
    """The counts of rows that the predictor has answered, as its profile lays them out.

    Without `answers`, or if they lack probabilities or scores that it needs, it answers again.
    """
    profile = predictor.profile
    assert profile
    counts, merged = np.zeros(profile.size), list(_joined(batches))
    if not merged:
        return counts
    has_probabilities, needs_outputs = predictor.has_probabilities, len(profile.answers.offsets) > 0

    def outputs_of(answer: Answer) -> Array | None:
        return answer.probabilities if has_probabilities else answer.scores

    def answer(block: Rows, _: int) -> Answer:
        return predictor.answer(block, not has_probabilities, has_probabilities)

    if not answers or (needs_outputs and any(outputs_of(own) is None for own in answers)):
        answers = [own for rows in merged for own in map_blocks(predictor, rows, answer)]
    labels = np.concatenate([own.labels for own in answers])
    outputs = np.concatenate(list(map(outputs_of, answers))) if needs_outputs else None
    _, of_answers, of_inputs = profile.split(counts)
    with np.errstate(all="ignore"):  # the length of a row of huge values is infinite
        counts[0], of_answers[:] = len(labels), profile.answers.count(predictor, labels, outputs)
        for rows in merged:
            of_inputs += profile.inputs.count(predictor, rows)
    return counts


def _form(rows: Rows) -> Hashable:
    """What batches share if they can be joined."""
    if isinstance(rows, Table):
        return tuple([column.name for column in rows.columns])
    return isinstance(rows, np.ndarray), rows.shape[1]


def _kind(column: Column) -> Hashable:
    return column.kind if column.kind != "vector" else column.values.shape[1]


def _joined(batches: Sequence[Rows]) -> Iterator[Rows]:
    """The same rows in few batches, and in another order."""
    alike: dict[Hashable, list[Rows]] = {}
    for rows in batches:
        alike.setdefault(_form(rows), []).append(rows)
    for first, *others in alike.values():
        if not others:
            yield first
        elif isinstance(first, Table):
            yield from _joined_tables([first, *(t for t in others if isinstance(t, Table))])
        else:
            stack: Callable[..., Matrix] = (
                np.vstack if isinstance(first, np.ndarray) else sparse.vstack
            )
            yield as_matrix(stack([first, *others]))


def _joined_tables(tables: Sequence[Table]) -> Iterator[Table]:
    """Tables with the same names. They are kept apart only where values differ in kind."""
    columns = []
    for at, parts in enumerate(zip(*[table.columns for table in tables], strict=True)):
        kinds = set(map(_kind, parts))
        adapted = _with_gaps_adapted(parts) if len(kinds) > 1 else parts
        if len(kinds) > 1 and len(set(map(_kind, adapted))) > 1:
            for kind in kinds:
                yield from _joined_tables([t for t in tables if _kind(t.columns[at]) == kind])
            return
        columns.append(_joined_column(adapted))
    yield Table(tuple(columns))


def _with_gaps_adapted(parts: Sequence[Column]) -> tuple[Column, ...]:
    """A record's null arrives as a number, whatever its column holds in other records."""
    are_gaps = [part.kind == "number" and part.values[0] != part.values[0] for part in parts]
    model = parts[are_gaps.index(False)]
    gap = np.full((1, *model.values.shape[1:]), -1 if model.kind == "string" else np.nan)
    adapted = Column(model.name, model.kind, gap.astype(model.values.dtype))
    pairs = zip(parts, are_gaps, strict=True)
    return tuple([adapted if is_gap and len(part.values) == 1 else part for part, is_gap in pairs])


def _joined_column(parts: Sequence[Column]) -> Column:
    name, kind = parts[0].name, parts[0].kind
    if kind != "string":
        return Column(name, kind, np.concatenate([part.values for part in parts]))
    texts = [
        part.dictionary[code] if code >= 0 else ""
        for part in parts
        for code in part.values.tolist()
    ]
    dictionary, codes = factorize(texts)
    if "" in dictionary:
        codes[codes == dictionary.index("")] = -1
    return Column(name, kind, codes, dictionary)
