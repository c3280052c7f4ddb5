import pytest

import gsr
from benchmarks.fmri_calibration import cluster_rate, roi_rates

# 5% of 1,000 cohorts, give or take 3.6 standard errors, as several dozen rates are checked.
NOMINAL = pytest.approx(0.05, abs=0.025)


@pytest.fixture(scope="module")
def rates():
    return roi_rates(8, 1000, gsr.Task(sessions=3, runs=1, trials=64))


def test_null_cohorts_are_significant_at_the_nominal_rate(rates):
    assert len(rates) == 20
    assert rates["any of four ROIs"].tolist() == [NOMINAL] * 20
    assert rates["uncorrected"].mean() == pytest.approx(0.05, abs=0.005)


def test_reward_is_not_taken_for_a_prediction_error(rates):
    assert rates["reward only"].tolist() == [NOMINAL] * 20


def test_novelty_passes_for_generalization_until_it_is_controlled(rates):
    assert rates.loc["generalization_vs_cross_context", "novelty only"] > 0.5
    assert rates.filter(like="novelty_controlled", axis=0)["novelty only"].tolist() == [NOMINAL] * 10


def test_a_polynomial_removes_the_drift_that_everyone_shares(rates):
    assert rates["the same, with a polynomial"].tolist() == [NOMINAL] * 20


def test_clusters_of_noise_are_significant_at_the_nominal_rate():
    assert cluster_rate(12, 300, flips=99) == pytest.approx(0.05, abs=0.035)
