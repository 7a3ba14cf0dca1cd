import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NearestCentroid

from separatrix_server.app.views.projection import project
from tests.textbook import NINE_POINTS, blobs


def picture_of(client, name, *arguments, **options):
    job = client.submit(name, *arguments, **options)
    job.result()
    return job.picture()


def some_cells(picture):
    """The centres of cells, in the user's units, and what the picture shows in each."""
    regions = picture["regions"]
    share = (np.arange(regions["side"]) + 0.5) / regions["side"]
    lines = [
        low + share * (high - low) for low, high in (axis["range"] for axis in picture["axes"])
    ]
    centres = np.column_stack([line.ravel() for line in np.meshgrid(*lines)])
    return centres[::7], np.repeat(regions["values"], regions["lengths"])[::7]


@pytest.mark.parametrize("multiclass", ["ovr", "ovo"])
@pytest.mark.parametrize("scale", ["none", "standard"])
def test_the_regions_are_what_predict_answers(client, name, multiclass, scale):
    picture = picture_of(
        client, name, *NINE_POINTS, "perceptron", {"multiclass": multiclass}, scale=scale
    )
    np.testing.assert_allclose(picture["points"], NINE_POINTS[0])
    centres, shown = some_cells(picture)
    answer = client.classify(name, centres)
    np.testing.assert_array_equal(shown, np.where(answer.ambiguous, -1, answer.labels - 1))
    assert set(shown) >= ({-1, 0, 1, 2} if multiclass == "ovr" else {0, 1, 2})


def test_axes_have_the_names_and_units_of_the_columns(client, name):
    days = pd.date_range("2024-01-01", periods=6)
    table = pd.DataFrame({"mass": [1e9, 1e9 + 1, 1e9 + 2] * 2, "day": days})
    picture = picture_of(client, name, table, list("aaabbb"), "perceptron", scale="minmax")
    assert [(axis["name"], axis["type"]) for axis in picture["axes"]] == [
        ("mass", "number"),
        ("day", "date"),
    ]
    seconds = [day.timestamp() for day in days]
    np.testing.assert_allclose(
        picture["points"], np.column_stack([table.mass, seconds]), rtol=1e-14
    )


def test_a_regression_shows_its_line(client, name):
    x, y = [[1], [2], [3], [4], [5]], [2.5, 4.8, 6.9, 9.1, 11.2]
    centres, shown = some_cells(picture_of(client, name, x, y, "linear_regression"))
    np.testing.assert_allclose(shown, 2.17 * centres[:, 0] + 0.39, atol=1e-6)


def test_three_features_give_the_plane(client, name):
    picture = picture_of(client, name, *blobs(features=3, classes=2), "perceptron")
    [plane] = picture["planes"]
    assert plane["weights"] == client.model(name).arrays["weights"][0].tolist()
    assert len(picture["axes"]) == 3


def test_the_sample_is_bounded_and_keeps_a_rare_class(client, name):
    x, y = blobs(rows=8_000, features=2, classes=2)
    y[4_321] = 2
    picture = picture_of(client, name, x, y, "nearest_centroid")
    assert (len(picture["points"]), picture["training_rows"]) == (1_000, 8_000)
    assert 4_321 in picture["rows"]
    assert picture["points"] == x[picture["rows"]].tolist()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_wide_rows_are_projected_from_the_columns_that_matter(client, name, form):
    rng = np.random.default_rng(0)
    y = np.arange(1_500) % 3
    x = rng.normal(size=(1_500, 700)) * (rng.random((1_500, 700)) < 0.03)
    x[:, 650:653] += 4 * np.eye(3)[y]
    picture = picture_of(client, name, form(x), y, "nearest_centroid")
    points, labels = picture["points"], picture["labels"]
    assert (picture["projected_from"], picture["regions"]) == (48, None)
    assert NearestCentroid().fit(points, labels).score(points, labels) > 0.98


def test_the_projection_is_fishers():
    x, y = blobs(rows=400, features=6, classes=4, distance=1.0)
    x = x @ np.random.default_rng(1).normal(size=(6, 6)) / 5 + x
    expected = LinearDiscriminantAnalysis(n_components=2).fit_transform(x, y)
    for ours, theirs in zip(project(x, y)[0].T, expected.T, strict=True):
        assert abs(np.corrcoef(ours, theirs)[0, 1]) > 0.999


@given(
    arrays(
        np.float16,
        st.tuples(st.integers(2, 8), st.integers(1, 9)),
        elements=st.floats(-2, 2, width=16),
    ),
    st.integers(1, 4),
)
def test_any_sample_has_a_finite_projection(x, classes):
    points, _ = project(x.astype(np.float64), np.arange(len(x)) % classes)
    assert points.shape == (len(x), 2)
    assert np.isfinite(points).all()
