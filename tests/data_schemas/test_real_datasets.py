"""Each example configuration, against the same dataset read by hand with pandas."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from data_schemas import read_study

EXAMPLES = Path(__file__).parents[2] / "examples"
DATA = {
    **{name: f"bids/{name}" for name in ("ds000002", "ds000222", "ds002543", "ds003458")},
    **{f"hbayesdm_{name}": f"fitting/hbayesdm/{name}.tsv" for name in ("bandit2arm", "prl", "prl_multipleB")},
    "cbm_bandit": "fitting/cbm_bandit/choices.tsv",
}


@pytest.fixture
def both(shared_data):
    def read(name):
        path = shared_data / DATA[name]
        files = sorted(path.rglob("*_events.tsv")) or [path]
        raw = pd.concat([pd.read_csv(file, sep="\t", skipinitialspace=True) for file in files], ignore_index=True)
        return read_study(path, EXAMPLES / f"{name}.toml").trials, raw

    return read


def test_padded_numbers(both):
    trials, raw = both("ds000222")
    assert trials["response"].count() == 9817
    ours = trials[["onset", "stimulus", "response", "feedback"]].astype(float)
    np.testing.assert_allclose(ours, raw[["onset", "house_old", "chose_old", "outcome"]])


def test_derived_feedback(both):
    trials, raw = both("ds000002")
    raw = raw[(raw["trial_type"] == "feedback") & raw["StimulusNum"].notna()]
    answered = raw["Response"].isin(["L", "R"])
    np.testing.assert_array_equal(trials["feedback"], np.where(answered, raw["Response"] == raw["Feedback"], np.nan))
    np.testing.assert_array_equal(trials["stimulus"].astype(int), raw["StimulusNum"])


def test_options_give_the_authors_prediction_errors(both):
    trials, _ = both("ds002543")
    assert trials["participant_id"].nunique() == 45
    for _, own in trials.dropna(subset="response").groupby("participant_id"):
        values = dict.fromkeys("ABCDEF", 0.5)
        for trial in own.itertuples():
            error = trial.feedback - values[trial.response]
            assert abs(error - trial.RPE) < 1e-3
            values[trial.response] += (trial.alpha_gain if error > 0 else trial.alpha_loss) * error


def test_trials_over_several_rows(both):
    trials, raw = both("ds003458")
    expected = []
    for text in raw["trial_type"]:
        kind, _, rest = text.partition(": ")
        if kind.startswith("Stimulus"):
            arms = dict(zip(["Left", "Right", "Up"], rest.split(","), strict=True))
            expected.append(["-", -1])
        elif kind == "Response":
            expected[-1][0] = arms[rest]
        elif kind in ("Feedback Win", "Feedback Loss"):
            expected[-1][1] = int(kind == "Feedback Win")
    assert trials[["response", "feedback"]].fillna({"response": "-", "feedback": -1}).to_numpy().tolist() == expected


def test_blocks_as_instances(both):
    trials, raw = both("hbayesdm_prl_multipleB")
    raw = raw.sort_values(["subjID", "block", "trial"])
    ours = trials[["instance", "response", "feedback", "response_time"]].astype(float)
    np.testing.assert_allclose(ours, np.c_[raw["block"], raw["choice"], raw["outcome"] > 0, raw["choice.RT"] / 1000])


@pytest.mark.parametrize("name", DATA)
def test_example_fits_from_its_config_alone(shared_data, run_gsr, tmp_path, name):
    data, config = shared_data / DATA[name], EXAMPLES / f"{name}.toml"
    first = read_study(data, config).participant_ids[0]
    status, printed = run_gsr(
        "fit", data, tmp_path, "--config", config, "--method", "mle", "--participant-label", first
    )
    assert status == 0, printed
    fitted = pd.read_csv(tmp_path / "parameters.tsv", sep="\t")
    guessing = -fitted["n_trials"] * np.log(3 if name == "ds003458" else 2)
    assert (fitted["log_likelihood"] > guessing).all()
