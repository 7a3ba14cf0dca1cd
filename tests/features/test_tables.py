from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from separatrix.table import Column
from separatrix_server.errors import InvalidInput
from separatrix_server.features.spread import spread_note
from separatrix_server.numerics.arrays import as_matrix, dense
from tests.features.frames import column, fit, mixed_table, named_features, reloaded, table, types


def test_each_column_gets_its_type_and_an_identifier_is_left_out():
    encoder, x, notes = fit(mixed_table())
    assert types(encoder) == {
        "id": "ignore",
        "mass": "number",
        "size": "number",
        "adult": "boolean",
        "seen": "date",
        "island": "category",
        "remark": "text",
    }
    assert "'id' is left out" in notes[0]
    assert encoder.inputs == 7
    assert x.shape[1] == encoder.features == len(encoder.schema.feature_names())
    assert sum(info.features for info in encoder.schema.columns) == encoder.features


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["oak", "pine"], "category"),
        (["004", "x4"], "category"),
        (["New York City", "San Luis Obispo"] * 10, "category"),
        ([f"Order no {number} of {number}x" for number in range(20)], "text"),
        (["It broke after a week", "I would buy it again"] * 10, "text"),
        (["这个产品非常好用", "质量太差了不推荐"], "text"),
        (["北京", "上海", "黑龙江"] * 5, "category"),
        ([f"Customer {number}" for number in range(20)], "ignore"),
        ([float(number) for number in range(20)], "ignore"),
        ([str(number) for number in range(20)], "ignore"),
        ([str(number**2) for number in range(20)], "number"),
        (["[0.25, 1.0]", "[1 -2e3]", "NA"], "vector"),
        (["[1]", "[1, 2]"] * 5, "category"),
        (["[a, b]", "[c, d]"], "category"),
        (["$1,200.50", "-$3", "NA"], "number"),
        ([f"{number},5 kg" for number in range(10)], "number"),
        (["4G", "5G"] * 5, "category"),
        (["$", "$$", "$$$"], "category"),
        ([None, None], "ignore"),
        (["", " "], "ignore"),
    ],
)
def test_inferred_type(values, expected):
    assert types(fit(table(a=values, b=[1.0] * len(values)))[0])["a"] == expected


def test_a_dictionary_with_repeats_is_not_taken_for_identifiers():
    trees = Column("tree", "string", np.arange(20, dtype=np.int32), ("oak", "pine") * 10)
    assert fit(table(trees))[0].schema.feature_names() == ["tree=oak", "tree=pine"]


def test_strings_declared_categorical_are_never_read_as_numbers():
    declared = replace(column("a", ["1", "2"]), categorical=True)
    assert types(fit(table(declared))[0]) == {"a": "category"}


def test_given_types_win_and_match_any_case():
    rows = table(Zip=[10.0, 20.0], tag=["red", "blue"], n=[1.0, 2.0])
    encoder, _, notes = fit(
        rows, columns={"zip ": "category", "TAG": "text", "n": "ignore"}, characters=0
    )
    assert types(encoder) == {"Zip": "category", "tag": "text", "n": "ignore"} and notes == []
    assert named_features(encoder, table(zip=[20.0], tag=["Red!"])) == {"Zip=20": 1, "tag:red": 1}
    with pytest.raises(InvalidInput, match=r"in `columns`.* no column named 'tags'"):
        fit(rows, columns={"tags": "text"})


def test_a_table_of_nothing_but_identifiers_is_refused():
    with pytest.raises(InvalidInput, match=r"no column is left.*'id'"):
        fit(table(id=[f"r{row}" for row in range(20)]))


def test_a_stray_word_among_numbers_is_refused_not_retyped():
    with pytest.raises(InvalidInput, match=r"row 200, column 'mass' .*'12kg' is not a number"):
        fit(table(mass=[str(number) for number in range(200)] + ["12kg"]))


def test_columns_match_by_name():
    encoder, _, _ = fit(table(p=[0.0, 10.0], q=[10.0, 0.0]))
    assert encoder.encode(table(column(" Q ", [9.0]), z=["?"], p=[1.0])).x.tolist() == [[1, 9]]
    with pytest.raises(InvalidInput, match="no column named 'q'; they have 'p', 'r'"):
        encoder.encode(table(p=[1.0], r=[2.0]))
    with pytest.raises(InvalidInput, match="repeated in 'p ', 'P'"):
        encoder.encode(table(column("p ", [1.0]), P=[1.0], q=[2.0]))
    with pytest.raises(InvalidInput, match="repeated in 'age', 'age'"):
        fit(table(column("age", [1.0]), age=[2.0]))


def test_categories_go_by_value_and_an_unseen_one_contributes_nothing():
    encoder, _, _ = fit(table(tree=["oak", "Pine", "pine "]))
    assert encoder.schema.feature_names() == ["tree=oak", "tree=Pine"]
    x, filled, unseen, *_ = encoder.encode(table(tree=["PINE", "elm", None]))
    assert (x.tolist(), filled, unseen) == ([[0, 1], [0, 0], [0, 0]], 0, 2)


def test_a_missing_category_is_a_value_and_na_is_a_word():
    encoder, x, _ = fit(table(region=["NA", None, "", "None"]))
    assert encoder.schema.feature_names() == ["region is missing", "region=NA", "region=None"]
    assert x.argmax(axis=1).tolist() == [1, 0, 0, 2]


def test_nothing_is_learned_from_rows_outside_the_slice():
    rows = table(tree=["oak", "pine", "elm"], mass=["1", "3", "12kg"])
    encoder, _, _ = fit(rows[:2])
    assert encoder.schema.feature_names() == ["tree=oak", "tree=pine", "mass"]
    assert encoder.encode(rows[:2]).x[:, 2].tolist() == [1, 3]


@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize(
    ("trained", "word", "asked", "features"),
    [
        ([1.0, 3.0], "number", "3750", {"a": 3750}),
        ([1.0, 3.0], "number", "N/A", {"a": 2}),
        ([1.0, 3.0], "number", None, {"a": 2}),
        ([1.0, 3.0], "number", True, {"a": 1}),
        (["0,5", "2,5"], "number", "1,250", {"a": 1.25}),
        (["$1,200.50", "$3"], "number", "$2,000", {"a": 2000}),
        (["$1,200", "$3,000"], "number", "($2,000.50)", {"a": -2000.5}),
        (["$1,200", " $-  "], "number", "$ -", {}),
        (["1.200 €", "950 €"], "number", "2.000 €", {"a": 2000}),
        (["€1,200", "€950"], "number", "€2,000", {"a": 2000}),
        (["€1.859", "€1.900"], "number", "€2.125", {"a": 2.125}),
        (["5%", "7,5 %"], "number", "15%", {"a": 0.15}),
        (["5%", "7,5 %"], "number", "0.15", {"a": 0.15}),
        (["4", "x"], "category", 4.0, {"a=4": 1}),
        ([4.0, 5.0], "category", "4.0", {"a=4": 1}),
        ([4.0, 5.0], "category", "004", {}),
        (["004", "x4"], "category", "004", {"a=004": 1}),
        (["004", "x4"], "category", 4.0, {}),
        (["1.50", "x"], "category", 1.5, {"a=1.50": 1}),
        (["3.1", "3.10"], "category", "3.10", {"a=3.10": 1}),
        (["True", "maybe"], "category", True, {"a=True": 1}),
        (["oak", None], "category", None, {"a is missing": 1}),
        ([True, False], "boolean", "TRUE", {"a": 1}),
        (["true", "false"], "boolean", True, {"a": 1}),
        ([True, False], "boolean", 1.0, {"a": 1}),
        (["2024-03-29", "2024-03-31"], "date", "31.03.2024", {"a": 2}),
        (["29/3/2024", "2/4/2024"], "date", "1/4/2024", {"a": 1.5}),
    ],
)
def test_the_stored_schema_decides(trained, word, asked, features, copies):
    encoder = reloaded(fit(table(a=trained), columns={"a": word})[0])
    assert named_features(encoder, table(a=[asked] * copies)) == pytest.approx(features)


@pytest.mark.parametrize(
    ("trained", "good", "bad", "problem"),
    [
        ([1.0, 3.0], "1", "heavy", "'heavy' is not a number"),
        ([1.0, 3.0], "1", "1,250", "ambiguous.*send it as a number"),
        ([f"{number} kg" for number in range(9)], "2kg", "2 lb", "'2 lb' is not a number"),
        ([1.0, 3.0], 1.0, np.inf, "infinite"),
        ([True, False], 1.0, 2.0, "the number 2 is not a boolean"),
        (["2024-03-29", "2024-03-31"], None, 20240331.0, "is not a date"),
        (["2024-03-29", "2024-03-31"], "31/3/2024", "1/4/2024", "ambiguous.*YYYY-MM-DD"),
    ],
)
def test_an_unreadable_value_is_refused_with_its_row_and_column(trained, good, bad, problem):
    encoder, _, _ = fit(table(a=trained))
    for values in [bad], [good, bad], [good] * 20 + [bad]:
        with pytest.raises(InvalidInput, match=f"row {len(values) - 1}, column 'a' .*{problem}"):
            encoder.encode(table(a=values))


def test_a_date_is_of_a_size_with_other_features_in_any_form():
    typed = table(Column("day", "date", np.array([1711670400.0, 1711843200.0])))
    encoder, x, _ = fit(typed)
    assert_allclose(x.ravel(), [0, 2])
    assert_array_equal(encoder.encode(table(day=["2024-03-29", "3/31/2024"])).x, x)
    as_category, _, _ = fit(typed, columns={"day": "category"})
    assert as_category.schema.feature_names() == ["day=2024-03-29", "day=2024-03-31"]


@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize("columns", [{}, {"q": "ignore"}])
def test_named_numbers_also_take_a_matrix_in_training_order(scale, columns):
    encoder, _, _ = fit(table(p=[0.0, 1.0, 7.0], q=[4.0, 2.0, 3.0]), scale=scale, columns=columns)
    expected = encoder.encode(table(q=[5.0, 0.0], p=[None, 2.0]))
    for form in np.array, csr_array:
        x, filled, *_ = encoder.encode(as_matrix(form(np.array([[np.nan, 5], [2, 0]]))))
        assert_array_equal(dense(x), expected.x)
        assert filled == expected.filled == 1
    with pytest.raises(InvalidInput, match="the model takes 2"):
        encoder.encode(as_matrix(np.zeros((1, 3))))


def test_a_model_with_categories_refuses_a_matrix():
    with pytest.raises(InvalidInput, match="with the names 'tree'"):
        fit(table(tree=["oak", "pine"]))[0].encode(as_matrix(np.zeros((1, 1))))


def test_scale_touches_numbers_and_leaves_indicators():
    rows = table(mass=[1.0, 3.0] * 50, kind=[f"k{row % 50}" for row in range(100)])
    x = fit(rows, scale="standard")[1]
    assert isinstance(x, csr_array)
    assert_allclose(x.data, [-1, 1, 1, 1] * 50)


@given(st.integers(0, 99), st.sampled_from(["none", "standard", "minmax"]), st.booleans())
def test_a_record_has_the_same_bits_alone_in_a_batch_and_after_loading(seed, scale, sparse):
    encoder, _, _ = fit(mixed_table(seed=seed), scale=scale, takes=("sparse",) * sparse)
    rows = mixed_table(20, seed + 1)
    batch = encoder.encode(rows)
    loaded = reloaded(encoder)
    alone = [loaded.encode(rows[a:b]) for a, b in [(0, 1), (1, 2), (2, 5), (5, 20)]]
    assert all(isinstance(answer.x, csr_array) == sparse for answer in [batch, *alone])
    assert np.vstack([dense(one.x) for one in alone]).tobytes() == dense(batch.x).tobytes()
    assert sum(one.filled for one in alone) == batch.filled
    assert sum(one.unseen for one in alone) == batch.unseen


@given(st.integers(0, 99), st.sampled_from(["none", "standard", "minmax"]))
def test_weight_n_is_n_copies(seed, scale):
    rows = mixed_table(40, seed)
    copies = np.random.default_rng(seed).integers(0, 4, 40)
    options = {"scale": scale, "max_terms": 50, "columns": {"id": "ignore"}}
    weighted, x, _ = fit(rows, copies, **options)
    copied, _, _ = fit(rows[np.repeat(np.arange(40), copies)], **options)
    assert weighted.schema.feature_names() == copied.schema.feature_names()
    assert_allclose(dense(x), dense(copied.encode(rows).x), atol=1e-9)


def test_many_rows_on_many_threads_encode_as_few_do():
    rows = mixed_table()
    order = np.random.default_rng(0).integers(0, 60, 21_000)
    for sparse in False, True:
        encoder, x, _ = fit(rows, takes=("sparse",) * sparse, max_terms=40)
        with ThreadPoolExecutor(3) as pool:
            for answer in pool.map(encoder.encode, [rows[order]] * 3):
                assert_array_equal(dense(answer.x), dense(x)[order])
        assert encoder.encode(rows[:0]).x.shape == (0, encoder.features)


def test_sparse_features_are_sorted_and_read_only():
    rows = mixed_table()
    encoder, x, _ = fit(rows)
    for result in x, encoder.encode(rows[:1]).x:
        assert csr_array((result.data, result.indices, result.indptr)).has_canonical_format
        assert result.indices.dtype == result.indptr.dtype == np.int32
        assert not any(a.flags.writeable for a in (result.data, result.indices, result.indptr))


def test_a_vast_dense_matrix_is_refused_with_the_column_to_blame():
    rows = table(user=[f"u{row // 2}" for row in range(30_000)], age=[1.0] * 30_000)
    assert fit(rows)[1].nnz == 60_000
    with pytest.raises(InvalidInput, match="column 'user' makes 15,000"):
        fit(rows, takes=())


def test_the_advice_to_scale_names_the_columns():
    encoder, x, _ = fit(mixed_table())
    assert spread_note(x, encoder.schema).startswith("Column 'mass' varies")
    encoder, x, _ = fit(mixed_table(), columns={"mass": "ignore"})
    assert spread_note(x, encoder.schema) is None
