"""What `predict` asks of a version for a block of rows, and the table that it makes of that."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from separatrix.errors import FailedPrecondition, InvalidArgument, NotFound
from separatrix_server.cli.files.formats import InputFile
from separatrix_server.cli.files.grid import distinct_names
from separatrix_server.cli.files.inputs import Expectations
from separatrix_server.cli.files.reading import Batch, QueryReader, id_texts
from separatrix_server.cli.files.writing import Write
from separatrix_server.cli.scoring.sending import Scoring, counts_of, to_send
from separatrix_server.cli.terminal import note
from separatrix_server.errors import InvalidInput

if TYPE_CHECKING:
    from separatrix import Classification, Client, Model, Reasons
    from separatrix_server.cli.prediction import AnswerOptions

_NAMED_REASONS, _NAMED_WORDS = 3, 5
_MOST_COLUMNS = 1000  # a wider table would be of no use in a spreadsheet


def flags_unsure(version: "Model") -> bool:
    """Whether a version can be unsure of a row: by its rule, or of text that it cannot read."""
    has_text = any(column.type == "text" for column in version.columns)
    return has_text or version.decisions.below is not None


class Answers:
    """The answers to a file, all from the version that the reference names at the start.

    Only rows with ids take part in a rollout, which has to be asked by name.
    """

    def __init__(
        self, client: "Client", reference: str, file: InputFile, options: "AnswerOptions"
    ) -> None:
        self.client, self.options, self._reference = client, options, reference
        self.version = client.model(reference)
        expected = Expectations.of(self.version)
        self._reader = QueryReader(file, expected, options.carry or (), options.id_column)
        # A LIBSVM file has no width of its own, and is read to that of one version.
        self._is_by_name = ":" not in reference and file.format != "libsvm"
        self._asked: Model | str = self.version
        name = self.version.name
        if options.id_column and not options.explain and reference in (name, f"{name}@live"):
            rollouts = (each.rollout for each in client.models() if each.name == name)
            self._asked = name if any(rollouts) else self.version

    def write(self, write: Write, rejects: Path | None) -> Counter[str]:
        """Answer the file, and give the counts."""
        counts = Counter[str]()
        with Scoring(self._reader, self._answer, rejects) as scoring:
            for table, own in scoring:
                write(table)
                counts += own
            if not scoring.rows:
                first = self._reader.blocks.first
                write(self._answer(Batch([], first.keep_rows(first.lines < 0)))[0])
                note(
                    f"{first.source} has no {'good ' * bool(rejects)}rows, so there are no answers."
                )
        return counts + Counter(rows=scoring.rows, rejected=scoring.rejected)

    def _show_usage(self, row: Any) -> None:
        """Ask for one row by name, which lets the service guard this caller. It may have moved."""
        options, self._is_by_name = self.options, False
        with suppress(InvalidArgument, FailedPrecondition, NotFound):
            self.client.classify(
                self._reference,
                row,
                probabilities=options.probabilities,
                top=options.top,
                monitored=False,
            )

    def _answer(self, batch: Batch) -> tuple[pa.Table, Counter[str]]:
        """The rows of the output, and their counts."""
        options, grid, ids = self.options, batch.grid, self._reader.id_column
        # Reasons come first: a row that they refuse must not have been counted or kept.
        why = self.client.explain(self.version, batch.X) if options.explain else None
        answer = self.client.classify(
            self._asked,
            to_send(batch.X, self.version) if self._asked is self.version else batch.X,
            scores=options.scores,
            probabilities=options.probabilities,
            top=options.top,
            ids=None if ids is None or not len(grid.lines) else id_texts(grid.columns[ids]),
        )
        if self._is_by_name:
            self._show_usage(batch.X[:1])
        columns = self._columns(answer)
        if why:
            texts = [column.name for column in self.version.columns if column.type == "text"]
            columns |= _reason_columns(why, texts)
        carried = grid.select(self._reader.carried)
        if clashes := columns.keys() & carried.names:
            raise InvalidInput(
                f"--carry {min(clashes)!r}: the output has its own column of that name"
            )
        table = pa.table(
            dict(zip(distinct_names(carried.names), carried.columns, strict=True)) | columns
        )
        return table, counts_of(answer)

    def _columns(self, answer: "Classification") -> dict[str, Any]:
        columns: dict[str, Any] = {"prediction": answer.labels}
        if flags_unsure(self.version):
            columns["unsure"] = answer.unsure
        if answer.top_labels is not None:
            for place, labels in enumerate(answer.top_labels.T):
                columns[f"top_{place + 1}"] = labels
                if answer.top_probabilities is not None:
                    columns[f"top_{place + 1}_probability"] = answer.top_probabilities[:, place]
        for prefix, figures in (("probability", answer.probabilities), ("score", answer.scores)):
            if figures is not None and answer.classes:
                names = (f"{prefix}_{label}" for label in answer.classes)
                columns |= dict(zip(names, figures.T, strict=True))
        if answer.scores is not None:
            columns["ambiguous"] = answer.ambiguous
        if self.options.with_version:
            columns["version"] = answer.versions
        return columns


def _reason_columns(why: "Reasons", texts: Sequence[str]) -> dict[str, Any]:
    """The leading reasons by name, each text's leading words, and then the figures."""
    leading = [list(why.largest(row, _NAMED_REASONS)) for row in range(len(why.labels))]
    columns: dict[str, Any] = {
        f"reason_{rank + 1}": [str(own[rank]) if rank < len(own) else "" for own in leading]
        for rank in range(min(_NAMED_REASONS, len(why.columns)))
    }
    for text in texts:
        columns[f"words_{text}"] = [_leading_words(row.get(text, {})) for row in why.words or ()]
    columns |= {"explained_score": why.scores, "base": why.base}
    if len(why.columns) <= _MOST_COLUMNS:
        names = (f"contribution_{column}" for column in why.columns)
        columns |= dict(zip(names, why.contributions.T, strict=True))
    return columns


def _leading_words(words: dict[str, float]) -> str:
    return " ".join([word for word, value in words.items() if value > 0][:_NAMED_WORDS])
