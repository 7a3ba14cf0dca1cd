import numpy as np
import pytest
from scipy import stats

from benchmarks.intervals import CASES, coverage
from separatrix_server.learning.metrics import uncertainty
from separatrix_server.learning.metrics.figures import NumberFigures
from tests.learning.test_metrics import figures, votes


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_intervals_hold_the_true_value_about_as_often_as_they_say(case):
    for name, (own, paired) in coverage(CASES[case], 200).items():
        assert own >= 0.89 and paired >= 0.86, name


@pytest.mark.parametrize("right", [500, 990, 1000])
def test_the_interval_of_accuracy_is_wilsons(right):
    found = figures((np.arange(1000) >= right) * 1, np.tile([0.9, 0.1], (1000, 1)))
    expected = stats.binomtest(right, 1000).proportion_ci(method="wilson")
    assert uncertainty.interval(found, "accuracy") == pytest.approx(tuple(expected), abs=1e-4)


def test_a_difference_of_means_is_the_paired_t_test():
    truth, first, second = np.random.default_rng(0).random((3, 2000))
    pair = (NumberFigures(truth, np.ones(2000), answers) for answers in (first, second))
    expected = stats.ttest_rel(np.abs(truth - first), np.abs(truth - second))
    low, high, above = uncertainty.difference(*pair, "mae")
    assert (low, high) == pytest.approx(tuple(expected.confidence_interval()), abs=1e-4)
    assert min(above, 1 - above) == pytest.approx(expected.pvalue / 2, abs=1e-3)


def test_copies_in_a_group_tell_no_more_than_one_row():
    truth, probabilities, _ = votes(3)
    copied = figures(truth.repeat(5), probabilities.repeat(5, 0))
    for name in ("auc", "log_loss", "macro_f1"):
        grouped = uncertainty.interval(copied, name, np.arange(300).repeat(5))
        alone = uncertainty.interval(figures(truth, probabilities), name)
        assert grouped == pytest.approx(alone, abs=1e-3)
    assert uncertainty.interval(copied, "auc", np.zeros(1500, int)) is None


def test_the_chance_of_luck_is_that_of_the_textbook_tests():
    rng = np.random.default_rng(0)
    truth = (np.arange(400) < 40).astype(int)
    chance = rng.random(400) * 0.9 + 0.07 * truth
    ranked = figures(truth, np.c_[1 - chance, chance], positive=1)
    expected = stats.mannwhitneyu(chance[:40], chance[40:], alternative="greater").pvalue
    assert uncertainty.chance_of_luck(ranked) == pytest.approx(expected, rel=0.03)
    expected = stats.pearsonr(truth, chance, alternative="greater").pvalue
    numbers = NumberFigures(truth * 1.0, np.ones(400), chance)
    assert uncertainty.chance_of_luck(numbers) == pytest.approx(expected)
