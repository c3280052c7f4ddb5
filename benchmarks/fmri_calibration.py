"""False positives of the fMRI tests over 1,000 null cohorts, and in ROIs that respond only to reward or to novelty.

Cohorts share their simulated behaviour and differ in their noise, so that one pass fits them all.
"""

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

import gsr
from benchmarks.timing import print_table
from neuro import GlmSettings, Grid, build_regressors, cluster_test, fit_series, plan_contrasts, sign_flips
from neuro.collinearity import planned_scan
from neuro.group import holm, one_sample
from neuro.hrf import event_responses, lone_peak

NULL_ROIS = 4
SETTINGS = GlmSettings(modulators=gsr.PREDICTION_ERRORS)


def participant_effects(trials: pd.DataFrame, cohorts: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Effects of shape (ROIs, cohorts): four with noise alone, then reward, novelty, and a drift that all share.

    The last of these comes twice, the second time from a design with polynomial drift terms.
    """
    trials = trials.assign(shown=trials.groupby("stimulus").cumcount() + 1)
    scans, series = {}, {}
    for run in build_regressors(trials, SETTINGS).runs:
        scan = scans[run.source] = planned_scan(run, 2.0, 1.0)
        told = trials[(trials["source"] == run.source) & trials["feedback"].notna()]
        responses = event_responses(told["feedback_onset"].to_numpy(), np.ones(len(told)), scan.frame_times, "spm")
        responses /= lone_peak(1.0, 2.0, "spm")
        noise = 0.3 * rng.standard_normal((NULL_ROIS + 3, cohorts, scan.volumes), dtype=np.float32)
        change = lfilter([1], [1, -0.4], noise) + rng.normal(size=(*noise.shape[:2], 1)) * np.linspace(
            -1, 1, scan.volumes
        )
        change[-3] += responses @ (0.4 * told["feedback"] + 0.02 * told["reward"]).to_numpy()
        change[-2] += responses @ (2 / told["shown"]).to_numpy()
        change[-1] += np.linspace(-1, 1, scan.volumes)
        series[run.source] = 100 + change.reshape(-1, scan.volumes).T
    effects = fit_series(trials, scans, series, plan_contrasts(SETTINGS), SETTINGS)
    drifting = {source: values[:, -cohorts:] for source, values in series.items()}
    detrended = fit_series(trials, scans, drifting, plan_contrasts(SETTINGS), SETTINGS.but(drift_polynomial=2))
    return {name: np.append(values, detrended[name]).reshape(-1, cohorts) for name, values in effects.items()}


def roi_rates(participants: int, cohorts: int, task: gsr.Task) -> pd.DataFrame:
    """For each contrast, the share of cohorts with a significant result."""
    events, rng = gsr.simulate_study(gsr.get_model("gsr"), task, participants).events, np.random.default_rng(0)
    effects = [participant_effects(trials, cohorts, rng) for _, trials in events.groupby("participant_id")]
    rates = {}
    for name in effects[0]:
        p = one_sample(np.array([each[name].ravel() for each in effects]))["p"].reshape(-1, cohorts)
        anywhere = np.array([holm(cohort).min() for cohort in p[:NULL_ROIS].T])
        rates[name] = [(each < 0.05).mean() for each in (p[:NULL_ROIS], anywhere, *p[NULL_ROIS:])]
    return pd.DataFrame(
        rates,
        index=[
            "uncorrected",
            "any of four ROIs",
            "reward only",
            "novelty only",
            "shared drift",
            "the same, with a polynomial",
        ],
    ).T


def cluster_rate(participants: int, cohorts: int, flips: int = 199) -> float:
    """The share of cohorts of smooth noise maps with a significant cluster."""
    rng, grid, found = np.random.default_rng(0), Grid((14, 14, 14), np.eye(4)), 0
    for _ in range(cohorts):
        maps = gaussian_filter(rng.normal(size=(participants, *grid.shape)), 1, axes=(1, 2, 3))
        test = cluster_test(
            maps.reshape(participants, -1), np.arange(grid.size), grid, sign_flips(participants, flips, rng)
        )
        found += test.p_corrected.min() <= 0.05
    return found / cohorts


if __name__ == "__main__":
    table = roi_rates(41, 1000, gsr.Task())
    print_table(["contrast", *table], table.itertuples())
    print(f"\nAny cluster, in 1,000 cohorts of smooth noise: {cluster_rate(20, 1000):.3f}")
