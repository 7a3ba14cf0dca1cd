"""The files of a fit: its training rows, and the caller's own validation rows."""

from dataclasses import replace
from pathlib import Path

from separatrix.names import ColumnNames
from separatrix.table import Table
from separatrix_server.cli.files.inputs import Expectations
from separatrix_server.cli.files.options import FileOptions, LabelOptions
from separatrix_server.cli.files.reading import LabelledFile, read_labelled


def with_split_columns(expected: Expectations, time: str | None, group: str | None) -> Expectations:
    """Have the two columns read even where they are no features. A group's 007 is not 7."""
    given = (group, "category"), (time, "any")
    return replace(expected, split_columns={name: word for name, word in given if name})


def read_fit_files(
    file: Path,
    validation_file: Path | None,
    reading: FileOptions,
    labelling: LabelOptions,
    expected: Expectations,
) -> tuple[LabelledFile, LabelledFile | None]:
    """The training rows and any validation rows, which are read by the former's conventions."""
    rows = read_labelled(file, reading, labelling, expected)
    if validation_file is None:
        return rows, None
    if expected.inputs is None:
        columns = rows.X.columns if isinstance(rows.X, Table) else ()
        names = ColumnNames([column.name for column in columns])
        kinds: dict[str, str] = {column.name: column.kind for column in columns}
        for name, word in expected.columns.items():
            if word == "ignore":
                kinds |= {columns[at].name: word for at in names.matching(name, expected.columns)}
        classes = [] if expected.regression else list(set(rows.labels.tolist()))
        expected = replace(expected, columns=kinds, inputs=rows.X.shape[1], classes=classes)
        expected = expected.written_as(rows.tags)
    return rows, read_labelled(validation_file, reading, labelling, expected)
