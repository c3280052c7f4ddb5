import numpy as np
import pandas as pd
import pytest

from neuro import GlmSettings

ERRORS = ("pe_local", "pe_cross_context", "pe_generalization")


@pytest.fixture(scope="session")
def settings():
    return GlmSettings(modulators=ERRORS)


@pytest.fixture(scope="session")
def make_trials():
    """A participant's trial table with random prediction errors, shaped like the gSR's."""

    def make(seed=0, sessions=3, runs=2, trials=40, participant="sub-01"):
        rng, tables = np.random.default_rng(seed), []
        for session in range(1, sessions + 1):
            for run in range(1, runs + 1):
                onset = (rng.uniform(5, 8, trials).cumsum()).round(3)
                missed = np.arange(trials) == (7 if run == 1 else -1)
                feedback = np.where(missed, np.nan, rng.random(trials) < 0.7)
                errors = rng.gamma(2, 0.05, (3, trials)) * np.array([[1], [0.2], [0.1 * (session > 1)]])
                errors[:, missed | (np.arange(trials) + run == 1)] = np.nan
                role = rng.choice(list("ABCD"), trials)
                table = {
                    "participant_id": participant,
                    "instance": session,
                    "source": f"{participant}/ses-{session}/func/{participant}_ses-{session}_task-x_run-{run}",
                    "onset": onset,
                    "duration": 1.5,
                    "feedback_onset": np.where(missed, np.nan, onset + rng.uniform(2, 4, trials).round(3)),
                    "stimulus": role + str(session),
                    "stimulus_role": role,
                    "context": (np.arange(trials) // 20 + 1).astype(str),
                    "response": np.where(missed, None, "left"),
                    "response_time": rng.uniform(0.4, 1.2, trials),
                    "feedback": feedback,
                    "reward": feedback * rng.choice([5, 25], trials),
                }
                tables.append(pd.DataFrame(table | dict(zip(ERRORS, errors, strict=True))))
        return pd.concat(tables, ignore_index=True)

    return make


@pytest.fixture(scope="session")
def nilearn_column():
    """A design column by nilearn, from rows of onset, duration and height."""
    from nilearn.glm.first_level import compute_regressor

    return lambda rows, frame_times, hrf="spm": compute_regressor(np.asarray(rows).T, hrf, frame_times)[0][:, 0]
