"""A version's figures on a labelled file of any size.

Rows that fit one message go to Evaluate. More are predicted a block at a time, and the answers are
scored here by the server's own code, so that no limit on data sets applies.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from separatrix.wire.examples import to_examples
from separatrix_server.cli.files.options import LabelOptions
from separatrix_server.cli.files.reading import Batch, LabelledReader, report_skipped
from separatrix_server.cli.scoring.sending import Scoring
from separatrix_server.errors import InvalidInput

if TYPE_CHECKING:
    from separatrix import Classification, Client, Evaluation, Model


def evaluate_file(
    client: "Client",
    version: "Model",
    reader: LabelledReader,
    labelling: LabelOptions,
    rejects: Path | None,
) -> "tuple[Evaluation, int]":
    """The version's figures on the file, and how many rows were set aside."""
    if reader.blocks.is_whole and not rejects:
        batch = reader.read(reader.blocks.first)
        batch.grid.check()
        reader.check_rows(len(batch.grid.lines), batch.grid.skipped)
        if len(to_examples(batch.X, batch.labels, batch.weights).parts()) == 1:
            report_skipped(batch.grid.source, batch.grid.skipped)
            with batch.grid.locating():
                found = client.evaluate(version, batch.X, batch.labels, sample_weight=batch.weights)
            return found, 0

    from separatrix_server.cli.scoring.recorded import RecordedAnswers  # it loads numba

    def ask(batch: Batch) -> "tuple[Batch, Classification]":
        probable = version.has_probabilities
        wanted = {"scores": not probable, "probabilities": probable}
        return batch, client.classify(version, batch.X, monitored=False, **wanted)

    with Scoring(reader, ask, rejects) as scoring, RecordedAnswers(version, labelling) as recorded:
        for batch, answer in scoring:
            recorded.add(batch, answer)
        if scoring.rejected and not scoring.rows:
            raise InvalidInput("every row is bad. Without --rejects, the command says why")
        reader.check_rows(scoring.rows, scoring.skipped)
        report_skipped(reader.blocks.first.source, scoring.skipped)
        return recorded.evaluation(), scoring.rejected
