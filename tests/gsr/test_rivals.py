from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gsr
import gsr_app
from data_schemas import StudySettings, read_study
from tests.gsr.random_trials import encoded, random_table

EXAMPLES = Path(__file__).parents[2] / "examples"
CHOICE = {"beta": 1.0, "lapse": 0.0}


@pytest.mark.parametrize(
    ("file", "model", "fix", "total", "first"),
    [
        ("bandit2arm", "delta", {"alpha": 0.3, "beta": 1}, -1281.167892, -67.102443),
        ("prl", "delta-gain-loss", {"alpha_gain": 0.4, "alpha_loss": 0.2, "beta": 2}, -1189.517907, -51.579582),
        (
            "prl",
            "delta-fictitious",
            {"alpha": 0.3, "alpha_unchosen": 0.3, "bias": 0.1, "beta": 2},
            -1186.349708,
            -49.469630,
        ),
        ("prl", f"{EXAMPLES}/ewa.py:Ewa", {"phi": 0.6, "rho": 0.4, "beta": 2}, -1322.229429, -51.121540),
    ],
)
def test_hbayesdm_log_likelihoods(file, model, fix, total, first, shared_data):
    settings = StudySettings(
        learn_from="reward", columns={"participant_id": "subjID", "response": "choice", "reward": "outcome"}
    )
    fit = gsr_app.fit(
        shared_data / f"fitting/hbayesdm/{file}.tsv", None, model, fix=fix | {"lapse": 0}, config=settings, jobs=1
    )
    assert fit.parameters["log_likelihood"].sum() == pytest.approx(total, abs=1e-6)
    assert fit.parameters["log_likelihood"].iloc[0] == pytest.approx(first, abs=1e-6)


def test_the_authors_prediction_errors_in_ds002543(shared_data):
    study = read_study(shared_data / "bids/ds002543", EXAMPLES / "ds002543.toml")
    assert len(study.participant_ids) == 45
    for who in study.participant_ids:
        table = study.trials_of(who)
        rates = {name: table[name].iloc[0] for name in ("alpha_gain", "alpha_loss")}
        found = gsr.trialwise(gsr.get_model("delta-gain-loss"), gsr.encode(study, who), rates | CHOICE)["pe_reward"]
        assert found.notna().sum() > 0.8 * len(table)
        assert (found - table["RPE"]).abs().max() < 0.001


def test_offers_graded_rewards_and_forgone_outcomes_by_hand():
    table = pd.DataFrame(
        {
            "options": ["a|b", "b|c", "a|c", "a|b"],
            "response": ["a", "c", "a", "a"],
            "reward": [10.0, 0.0, 4.0, 2.0],
            "forgone_reward": [np.nan, 7.0, np.nan, np.nan],
        }
    )
    trials = encoded(table, StudySettings(learn_from="reward"))
    values = {"alpha": 0.5, "alpha_unchosen": 0.2, "beta": 0.3, "lapse": 0.1, "kappa": 0.7}
    found = gsr.trialwise(gsr.get_model("delta-fictitious+sticky"), trials, values)
    # Values (a, b, c) go (5, 5, 5), (7.5, 4, 5), (7.5, 4.6, 2.5), (5.75, 4.6, 3.2).
    logits = np.array([0, 0.3 * 1, 0.3 * 5 - 0.7, 0.3 * 1.15 + 0.7])
    np.testing.assert_allclose(found["pe_reward"], [5, -5, -3.5, -3.75])
    np.testing.assert_allclose(found["p_choice"], 0.9 / (1 + np.exp(-logits)) + 0.05)


@pytest.mark.parametrize(
    ("factorised", "expected"),
    [
        (0, [0.5, 0.5, 0.828, 0.162329, 0.912557, 0.557058, 0.252551]),
        (1, [0.5, 0.5, 0.828, 0.202220, 0.886191, 0.609847, 0.307957]),
    ],
)
def test_hidden_state_reference_sequence(factorised, expected):
    action = np.array([0, 1, 0, 1, 0, 1, 0])
    table = pd.DataFrame(
        {"stimulus": list("ababaab"), "response": np.array(["l", "r"])[action], "feedback": [1, 1, 1, 1, 0, 1, 1]}
    )
    model = gsr.get_model("hidden-state", {"factorised": factorised})
    chosen = gsr.trialwise(model, encoded(table), {"hazard": 0.1, "validity": 0.9} | CHOICE)["value_chosen"]
    np.testing.assert_allclose(np.where(action == 0, chosen, 1 - chosen), expected, atol=1e-6)


def enumerated_filter(trials, hazard, validity, tied):
    """Every hypothesis, pair of tables and context, listed. Gives the chosen action's value and P(context 1)."""
    n_actions, rows = len(trials.actions), []
    for session, size in enumerate(trials.n_stimuli):
        tables = list(product(range(n_actions), repeat=size))
        pairs = [(a, b) for a in tables for b in tables] + [(a, tuple(1 - np.array(a))) for a in tables]
        is_tied = np.arange(len(pairs)) >= len(tables) ** 2
        weights = np.where(is_tied, tied / len(tables), (1 - tied) / len(tables) ** 2)[:, None] * [1, 0]
        for t in np.flatnonzero(trials.session == session):
            rows.append([np.nan, np.nan])
            if not np.isnan(trials.feedback[t]):
                right = np.array(pairs)[:, :, trials.stimulus[t]] == trials.action[t]
                rows[-1] = [(weights * right).sum(), weights[:, 0].sum()]
                weights = weights * np.where(right == trials.feedback[t], validity, 1 - validity)
            weights = weights / weights.sum() @ [[1 - hazard, hazard], [hazard, 1 - hazard]]
        tied = weights[is_tied].sum()
    return np.array(rows)


@pytest.mark.parametrize(("n_actions", "tied"), [(2, 0.0), (2, 0.3), (3, 0.0)])
def test_exact_filter_equals_enumeration(n_actions, tied):
    trials = encoded(random_table(np.random.default_rng(n_actions), [3, 2, 3], n_actions, 25))
    model = gsr.get_model("hidden-state-transfer", {"tied_prior": tied})
    found = gsr.trialwise(model, trials, {"hazard": 0.15, "validity": 0.8} | CHOICE)
    np.testing.assert_allclose(
        found[["value_chosen", "context_belief"]], enumerated_filter(trials, 0.15, 0.8, tied), atol=1e-10
    )


@pytest.mark.parametrize("factorised", [0, 1])
def test_belief_in_tied_tables_helps_at_the_first_switch_of_a_later_session(factorised):
    model = gsr.get_model("hidden-state-transfer", {"factorised": factorised, "tied_prior": 0.02, "validity": 0.99})
    events = gsr.simulate_study(model, gsr.Task(runs=1), 40).events
    accuracy = gsr.inference_accuracy(events, ["block", "instance"]).set_index(["block", "instance"])["accuracy"]
    assert accuracy[2, 4] > accuracy[2, 1] + 0.3
