"""Experience-weighted attraction: a model of one's own, for `--model examples/ewa.py:Ewa`."""

from typing import Any

import numpy as np

from gsr import Learner, Parameter, Session, Trial


class Ewa(Learner):
    parameters = (Parameter("phi", typical=0.6), Parameter("rho", typical=0.4))
    outputs = ("pe_reward",)

    @staticmethod
    def start(p: Any, session: Session, memory: np.ndarray) -> tuple:
        shape = (session.n_stimuli, session.n_actions)
        return np.zeros(shape), np.zeros(shape)

    @staticmethod
    def value(state: tuple, p: Any, stimulus: int, action: int) -> float:
        attraction, _ = state
        return attraction[stimulus, action]

    @staticmethod
    def learn(state: tuple, p: Any, trial: Trial) -> tuple:
        (attraction, experience), cell = state, (trial.stimulus, trial.action)
        error, before = trial.outcome - attraction[cell], experience[cell]
        experience[cell] = p.rho * before + 1
        attraction[cell] = (p.phi * before * attraction[cell] + trial.outcome) / experience[cell]
        return (error,)
