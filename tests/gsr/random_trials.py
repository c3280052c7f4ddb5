import numpy as np
import pandas as pd

import gsr
from data_schemas import read_study

MEDIANS = {"alpha": 0.1, "gamma": 0.4, "omega_self": 0.3, "omega_prev": 0.03, "beta": 12.0, "lapse": 0.02}


def random_table(rng, sizes, n_actions, length):
    """Arbitrary choices and feedback, with missed trials and trials without feedback; a session for each size."""
    n = len(sizes) * length
    session = np.arange(n) // length
    stimulus = np.concatenate([rng.permutation(np.arange(length) % size) for size in sizes])
    response = rng.permutation(np.arange(n) % n_actions)
    return pd.DataFrame(
        {
            "session": session + 1,
            "stimulus": [f"s{k}x{s}" for k, s in zip(session, stimulus, strict=True)],
            "response": np.where(rng.random(n) < 0.05, None, np.char.add("key", response.astype(str))),
            "feedback": np.where(rng.random(n) < 0.05, np.nan, rng.random(n) < 0.7),
        }
    )


def encoded(table, settings=None):
    study = read_study(table, settings)
    return gsr.encode(study, study.participant_ids[0])
