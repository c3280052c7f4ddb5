"""Which variables a set of conditions codes abstractly: CCGP, parallelism and decoding of every dichotomy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from data_schemas import InputError

from .dichotomies import (
    CONDITION_COUNTS,
    balanced_dichotomies,
    ccgp_of_means,
    ccgp_of_trials,
    decoding_accuracy,
    parallelism,
    separable,
)
from .inference import Estimate, Seed, Undefined, against_null, jackknife_interval, pool
from .labelled import Patterns, as_patterns, match_labels
from .nulls import gaussian_means, geometric_null, jackknife_patterns, null_means, shuffled_labels

DICHOTOMY_MEASURES = ("ccgp", "parallelism", "decoding")
_MEANS_ONLY = "cross-validation needs several trials or runs of each condition"


@dataclass(frozen=True)
class Abstraction:
    """An `Estimate` per dichotomy of each measure, and the two summaries over all dichotomies."""

    labels: tuple[str, ...]
    scores: Mapping[str, Sequence[Estimate]]
    shattering_dimensionality: Estimate
    separable_dichotomies: Estimate

    def table(self, variables: pd.DataFrame | None = None) -> pd.DataFrame:
        """A row per dichotomy and measure. `variables` (conditions × two-valued columns) names dichotomies.

        `abstract` marks those whose CCGP and parallelism both beat their nulls at p ≤ 0.05.
        """
        sides, labels = balanced_dichotomies(len(self.labels)), np.array(self.labels)
        names = dichotomy_names(self.labels, variables)
        rows = [
            {"dichotomy": " ".join(labels[side > 0]), "variable": ", ".join(names[place]) or None, "measure": measure}
            | asdict(estimates[place])
            | {"abstract": all(self.scores[each][place].p <= 0.05 for each in ("ccgp", "parallelism"))}
            for measure, estimates in self.scores.items()
            for place, side in enumerate(sides)
        ]
        return pd.DataFrame(rows)


def abstraction(
    patterns: Any, *, draws: int = 100, intervals: bool = True, whole_trials: bool = False, seed: Seed = 0
) -> Abstraction:
    """Score every balanced dichotomy of 4, 6 or 8 conditions against `draws` null geometries.

    Single rows per condition get a hard margin, and no decoding. Intervals are jackknives over runs or trials.
    `whole_trials` makes CCGP's null by permuting the units of each condition's trials.
    """
    data, rng = as_patterns(patterns), np.random.default_rng(seed)
    if len(data.labels) not in CONDITION_COUNTS:
        raise InputError(f"Dichotomies need 4, 6 or 8 conditions, but there are {len(data.labels)}.")
    sides, means = balanced_dichotomies(len(data.labels)), data.means()
    subsets = jackknife_patterns(data) if intervals else []
    chance, test = null_means(data, draws, rng)
    parallel = _estimates(
        parallelism(np.array([means, *chance, *(subset.means() for subset in subsets)]), sides), draws, test, (-1, 1)
    )
    gaussian = np.array([means, *gaussian_means(means, draws, rng)])
    counts = separable(gaussian, sides).sum(axis=1)
    count = against_null(counts[0], counts[1:], "Gaussian means", tail="lower")
    if not data.has_trials:
        ccgp = _estimates(ccgp_of_means(gaussian, sides), draws, "Gaussian means", (0, 1))
        decoding = [Estimate(reason=_MEANS_ONLY)] * (len(sides) + 1)
    else:

        def scored(score: Callable[..., np.ndarray], null: Callable[[], Patterns]) -> np.ndarray | str:
            try:
                rows = [score(data, sides, rng), *(score(null(), sides, rng) for _ in range(draws))]
            except Undefined as undefined:
                return str(undefined)
            try:
                return np.array(rows + [score(subset, sides, rng) for subset in subsets])
            except Undefined:
                return np.array(rows)

        generalized = scored(ccgp_of_trials, lambda: geometric_null(data, rng, whole_trials=whole_trials))
        decoded = scored(decoding_accuracy, lambda: shuffled_labels(data, rng))
        ccgp = (
            [Estimate(reason=generalized)] * len(sides)
            if isinstance(generalized, str)
            else _estimates(generalized, draws, "geometric null", (0, 1))
        )
        decoding = (
            [Estimate(reason=decoded)] * (len(sides) + 1)
            if isinstance(decoded, str)
            else _estimates(np.column_stack([decoded, decoded.mean(axis=1)]), draws, "shuffled labels", (0, 1))
        )
    scores = dict(zip(DICHOTOMY_MEASURES, (ccgp, parallel, decoding[:-1]), strict=True))
    return Abstraction(data.labels, scores, decoding[-1], count)


def pool_abstractions(members: Sequence[Abstraction], *, seed: Seed = 0) -> Abstraction:
    """The group's means, tested by sign flips of each member's distance from its own null mean."""
    rng = np.random.default_rng(seed)
    labels = match_labels({f"member {place + 1}": member.labels for place, member in enumerate(members)})
    scores = {
        measure: [pool(each, seed=rng) for each in zip(*(member.scores[measure] for member in members), strict=True)]
        for measure in DICHOTOMY_MEASURES
    }
    shattering = pool([member.shattering_dimensionality for member in members], seed=rng)
    count = pool([member.separable_dichotomies for member in members], tail="lower", seed=rng)
    return Abstraction(tuple(labels), scores, shattering, count)


def dichotomy_names(labels: Sequence[str], variables: pd.DataFrame | None) -> list[list[str]]:
    """For each balanced dichotomy, the variables that split the conditions that way."""
    sides = balanced_dichotomies(len(labels))
    names: list[list[str]] = [[] for _ in sides]
    if variables is not None:
        match_labels({"the patterns": labels, "the variables": variables.index})
        for name, column in variables.rename(index=str).loc[list(labels)].items():
            if column.nunique() == 2:
                for place in np.flatnonzero(((sides > 0) == (column == column.iloc[0]).to_numpy()).all(axis=1)):
                    names[place].append(str(name))
    return names


def _estimates(scores: np.ndarray, draws: int, test: str, bounds: tuple[float, float]) -> list[Estimate]:
    """One per column, from rows that hold the observed scores, then `draws` null ones, then any jackknife's."""
    return [
        against_null(value, rest[:draws], test, interval=jackknife_interval(value, rest[draws:], bounds))
        if np.isfinite(value)
        else Estimate(reason="two conditions on opposite sides have the same pattern")
        for value, *rest in scores.T
    ]
