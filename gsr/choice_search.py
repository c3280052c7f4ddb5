"""The best β, lapse and κ for stored action values: a coarse grid, then Newton's method within the bounds."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from gsr.kernel.blocks import from_lanes, to_lanes
from gsr.kernel.choice_rule import CHOICE_PARAMETERS, Choices, curvature, score
from gsr.kernel.lanes import WIDTH
from gsr.parameter import Parameter

_GRID = {"beta": (0.003, 0.015, 0.06, 0.25, 1.0), "lapse": (0.02, 0.4)}  # As shares of the way between the bounds.
_LONGEST_STEP = np.array([1.5, 0.3, 2.0])  # In log β, lapse and κ.
_SMALLEST_BETA = 1e-7  # As a share of its upper bound.
_ENOUGH = 1e-4  # Stop when no set is expected to gain this much log-likelihood.
_MAX_STEPS = 25


def maximise_choice_rule(
    choices: Choices, values: np.ndarray, start: np.ndarray, free: Sequence[Parameter]
) -> tuple[np.ndarray, np.ndarray]:
    """Each set's best (β, lapse, κ) and its log-likelihood, never below that of `start`, which has the fixed values."""
    pooled = choices._replace(session=np.zeros_like(choices.session))

    def evaluate(settings: np.ndarray) -> np.ndarray:
        totals = np.empty((len(values), settings.shape[1], WIDTH))
        score(pooled, values, to_lanes(settings[:, :, None]), totals, np.empty((0, 0, WIDTH)))
        return from_lanes(totals)

    low, high, axes = start.copy(), start.copy(), [[column] for column in start.T]
    for parameter in free:
        i = CHOICE_PARAMETERS.index(parameter.name)
        low[:, i], high[:, i] = parameter.low, parameter.high
        shares = _GRID.get(parameter.name, (0.5,))
        axes[i] = [low[:, i] + share * (high[:, i] - low[:, i]) for share in shares]
    given = np.clip(np.where(np.isnan(start), high, start), low, high)
    candidates = np.stack([given, *(np.stack(point, axis=1) for point in product(*axes))], axis=1)
    scores = evaluate(candidates)
    best, best_score = candidates[np.arange(len(start)), scores.argmax(axis=1)], scores.max(axis=1)
    low[:, 0] = np.maximum(low[:, 0], _SMALLEST_BETA * high[:, 0])

    reach = np.ones(len(start))
    for _ in range(_MAX_STEPS):
        step, gain = _newton_step(choices, values, best, low, high)
        if not (gain * reach > _ENOUGH).any():
            break
        step *= reach[:, None]
        proposal = np.clip(np.column_stack([best[:, 0] * np.exp(step[:, 0]), best[:, 1:] + step[:, 1:]]), low, high)
        proposed_score = evaluate(proposal[:, None])[:, 0]
        better = proposed_score > best_score
        best[better], best_score[better] = proposal[better], proposed_score[better]
        reach = np.where(better, np.minimum(1, 2 * reach), reach / 5)
    return best, best_score


def _newton_step(
    choices: Choices, values: np.ndarray, at: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An uphill step in (log β, lapse, κ) that leaves blocked directions alone, and its expected gain."""
    slopes, bends = np.zeros((len(values), 3, WIDTH)), np.zeros((len(values), 3, 3, WIDTH))
    curvature(choices, values, to_lanes(at), slopes, bends)
    gradient, hessian = from_lanes(slopes), from_lanes(bends)
    with np.errstate(all="ignore"):
        gradient[:, 0] *= at[:, 0]
        hessian[:, :, 0] *= at[:, :1]
        hessian[:, 0, 0] = hessian[:, 0, 0] * at[:, 0] + gradient[:, 0]
    sound = np.isfinite(gradient).all(axis=1) & np.isfinite(hessian).all(axis=(1, 2))
    moves = np.where(gradient > 0, at < high, at > low) & sound[:, None]
    gradient = np.where(moves, gradient, 0)
    eigenvalues, basis = np.linalg.eigh(np.where(moves[:, :, None] & moves[:, None, :], hessian, 0))
    # Dividing by the curvature's size makes the step climb where the surface is not concave.
    along = (gradient[:, None, :] @ basis)[:, 0] / (np.abs(eigenvalues) + 1e-9)
    step = np.where(moves, (basis @ along[..., None])[..., 0], 0)
    step /= np.maximum(1, np.abs(step / _LONGEST_STEP).max(axis=1, keepdims=True))
    return step, (gradient * step).sum(axis=1) / 2
