import copy

import numpy as np
import pytest

from separatrix_server.errors import InvalidInput
from separatrix_server.features.factory import restore_encoder
from separatrix_server.numerics.arrays import as_matrix, dense
from tests.features.frames import fit, mixed_table, table

MORE = table(day=["2021-03-01 10:00", "2023-07-09"] * 6, point=["[1, 2]", "[3, 4]", None] * 4)
ROWS = [
    table(*mixed_table(12).columns, *MORE.columns),
    as_matrix(np.array([[1, np.nan], [2, 3], [4, 5]])),
]
SETTINGS = [None, True, -1, 0, 10**30, 1e308, float("nan"), "", "\ud800", "text", [], [1], {}]


def damaged_arrays(array):
    yield from (array[:-1], array[::-1], array[None], array.astype(np.float32), array * 0)
    yield np.full(array.shape, np.nan if array.dtype.kind == "f" else 255, array.dtype)
    for text in "[1]", '"ab"', '["\\ud800"]', "[" * 100_000:
        yield np.frombuffer(text.encode(), np.uint8)


def damaged_states(settings, arrays):
    for index in [None, *range(len(settings.get("columns", ())))]:
        for name in settings if index is None else settings["columns"][index]:
            for value in SETTINGS:
                changed = copy.deepcopy(settings)
                (changed if index is None else changed["columns"][index])[name] = value
                yield changed, arrays
    for name, array in arrays.items():
        yield settings, {key: value for key, value in arrays.items() if key != name}
        for changed in damaged_arrays(array):
            yield settings, arrays | {name: changed}
    for value in SETTINGS:
        yield value, arrays


@pytest.mark.parametrize("rows", ROWS)
def test_a_damaged_state_is_refused_or_still_gives_finite_features(rows):
    refused = 0
    for settings, arrays in damaged_states(*fit(rows, scale="standard")[0].state()):
        try:
            encoder = restore_encoder(settings, arrays)
            for batch in rows, rows[:1]:
                x = dense(encoder.encode(batch).x)
                assert x.shape[1] == encoder.features and not np.isinf(x).any()
                assert encoder.keeps_gaps or not np.isnan(x).any()
            "".join(encoder.schema.feature_names()).encode()
        except InvalidInput:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("rows", ROWS)
def test_arrays_are_ready_for_a_data_only_file(rows):
    _, arrays = fit(rows, scale="minmax")[0].state()
    assert arrays
    for array in arrays.values():
        assert array.flags.c_contiguous and array.dtype in (np.float64, np.int64, np.uint8)


def test_repeated_hashes_are_refused():
    settings, arrays = fit(ROWS[0])[0].state()
    with pytest.raises(InvalidInput, match="hashes"):
        restore_encoder(settings, arrays | {"6.hashes": arrays["6.hashes"].clip(2**62)})
