"""How far each parameter can move before the fit gets clearly worse."""

import math

import numpy as np

from .surface import Surface, unconstrained

DROP = 1.92  # Half the 95% point of chi-squared with one degree of freedom.
_UNCONSTRAINED_SHARE = 0.8


def profile_intervals(surface: Surface, rounds: int, rng: np.random.Generator) -> np.ndarray:
    """The 95% profile interval of each parameter, (2, d), on the natural scale.

    These are the extremes of the region within `DROP` of the top, which each round pushes outwards along the
    region's own shape. They are found from the inside, so too few rounds leave them short.
    """
    dimensions = len(surface.parameters)
    tries = 64 // (2 * dimensions) or 1
    axis = np.tile(np.arange(dimensions), 2).repeat(tries)
    bound = np.repeat([0.0, 1.0], dimensions * tries)
    row = np.arange(len(axis))
    for _ in range(rounds):
        region = surface.near_top(DROP)
        edges = region[np.concatenate([region.argmin(axis=0), region.argmax(axis=0)]).repeat(tries)]
        others = region[rng.integers(len(region), size=(2, len(axis)))]
        proposals = edges + rng.random((len(axis), 1)) ** 2 * (edges - others[0]) + 0.2 * (others[1] - others[0])
        proposals[row, axis] += rng.random(len(axis)) ** 4 * (bound - proposals[row, axis])
        surface.score(proposals.clip(0, 1))
    region = surface.near_top(DROP)
    return surface.to_natural(np.stack([region.min(axis=0), region.max(axis=0)]))


def is_unconstrained(surface: Surface, intervals: np.ndarray) -> np.ndarray:
    """Whether each interval holds 80% of the parameter's prior, or of its whole range."""
    z = (unconstrained(surface.parameters, intervals) - surface.prior_mean) / surface.prior_sd
    prior_below = (1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2
    shares = np.maximum(prior_below[1] - prior_below[0], (intervals[1] - intervals[0]) / (surface.high - surface.low))
    return shares >= _UNCONSTRAINED_SHARE
