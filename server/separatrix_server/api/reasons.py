"""Reasons and importances as messages."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from separatrix.v1 import prediction_pb2 as pb
from separatrix.v1.model_pb2 import ModelVersion
from separatrix.wire.labels import CodedLabels, write_labels
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.reasons.explainer import Explainer, Reasons

_MOST_LISTED = 100_000  # positions of a matrix, which then take about a megabyte


class Version(Protocol):
    """A version from the server's cache, or one that a program has loaded."""

    record: ModelVersion
    predictor: Predictor


def explain_reply(
    model: Version, blocks: Sequence[Reasons], with_columns: bool = True, more: bool = False
) -> pb.ExplainResponse:
    record, predictor = model.record, model.predictor
    reply = pb.ExplainResponse(
        name=record.name,
        version=record.version,
        column_count=predictor.inputs,
        columns=[column.name for column in predictor.columns] if with_columns else (),
        exact=Explainer(predictor).is_exact,
        more=more,
    )
    labels = np.concatenate([block.labels for block in blocks] or [np.empty(0, np.int64)])
    write_labels(reply.labels, CodedLabels(predictor.labels_of(labels)))
    for block in blocks:
        _add_block(reply, block)
    return reply


def _add_block(reply: pb.ExplainResponse, block: Reasons) -> None:
    reply.base.extend(block.base.tolist())
    reply.scores.extend(block.scores.tolist())
    reply.filled += block.filled
    reply.unseen += block.unseen
    if isinstance(contributions := block.contributions, np.ndarray):
        reply.contributions.extend(contributions.ravel().tolist())
    else:
        reply.contributions.extend(contributions.data.tolist())
        reply.positions.extend(contributions.indices.tolist())
        reply.counts.extend(np.diff(contributions.indptr).tolist())
    for words in block.words:
        ranked = sorted(words, key=lambda word: (-abs(words[word]), word))
        reply.words.add(
            words=[word for _, word in ranked],
            positions=[position for position, _ in ranked],
            contributions=[words[word] for word in ranked],
        )


def importances_reply(model: Version, positions: Array, shares: Array) -> pb.GetImportancesResponse:
    """Columns that do not matter come last, unless a matrix has too many columns to list."""
    predictor = model.predictor
    if predictor.columns or predictor.inputs <= _MOST_LISTED:
        positions = np.append(positions, np.setdiff1d(np.arange(predictor.inputs), positions))
        shares = np.pad(shares, (0, len(positions) - len(shares)))
    else:
        positions, shares = positions[:_MOST_LISTED], shares[:_MOST_LISTED]
    return pb.GetImportancesResponse(
        name=model.record.name,
        version=model.record.version,
        positions=positions.tolist(),
        columns=[predictor.columns[at].name for at in positions] if predictor.columns else (),
        shares=shares.tolist(),
    )
