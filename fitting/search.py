"""Global search of the unit cube, in batches that fill the kernel's lanes."""

from dataclasses import dataclass

import numpy as np

from .surface import Surface

BATCH = 32
_ISLANDS, _ISLAND_SIZE = 4, 16
_AGREED = 0.03  # Islands whose scores end this close have climbed one smooth hill.
_SETTLED = 0.002
_SAME_HILL = 0.15  # A distance in the cube.
_CELLS = 8


@dataclass(frozen=True)
class Plan:
    """How a search spends its evaluations."""

    scatter: int
    generations: int
    fewest_rounds: int
    most_rounds: int
    finalists: int


def plan_search(dimensions: int, effort: float, *, smooth: bool) -> Plan:
    """A budget that grows with the dimensions searched, and in proportion to `effort`.

    A smooth surface needs less, since gradients finish the climb.
    """
    return Plan(
        scatter=BATCH * max(2, round(2 * dimensions * effort)),
        generations=max(2, round(3 * dimensions * effort**0.2)),
        fewest_rounds=max(1, round(2 * effort**0.9)),
        most_rounds=max(1, round((3 if smooth else 7) * effort**0.8)),
        finalists=BATCH * max(1, round(effort**0.5)),
    )


def search(surface: Surface, starts: np.ndarray, plan: Plan, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Scatter points, evolve separate islands from the best, then let the islands' best compete.

    Islands that disagree betray a rugged surface, which gets further rounds of islands. Returns the best point and
    score that each island reached on its own.
    """
    dimensions = len(surface.parameters)
    surface.score_best_choices(np.concatenate([starts, _scatter(plan.scatter - len(starts) % BATCH, dimensions, rng)]))
    points, scores = np.empty((0, _ISLAND_SIZE, dimensions)), np.empty((0, _ISLAND_SIZE))
    for done in range(1, plan.most_rounds + 1):
        grown, reached = _evolve(surface, *_settle_islands(surface, rng), plan.generations, rng)
        points, scores = np.concatenate([points, grown]), np.concatenate([scores, reached])
        if done >= plan.fewest_rounds and (reached[:, 0] >= scores.max() - _AGREED).sum() >= _ISLANDS - 1:
            break
    best = np.argsort(-scores.ravel(), kind="stable")[None, : plan.finalists]
    _evolve(surface, points.reshape(-1, dimensions)[best], scores.ravel()[best], 2 * plan.generations, rng)
    return points[:, 0], scores[:, 0]


def _settle_islands(surface: Surface, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The best point of each of the best cells of a grid, with neighbours along a random direction on one island."""
    points, scores = surface.ranked()
    searched = points[:, ~surface.profiled]
    cells = np.floor(searched * _CELLS + rng.random(searched.shape[1]))
    leads_cell = np.zeros(len(points), bool)
    leads_cell[np.unique(cells @ rng.random(searched.shape[1]), return_index=True)[1]] = True
    chosen = np.argsort(~leads_cell, kind="stable")[: _ISLANDS * _ISLAND_SIZE]
    chosen = chosen[np.argsort(searched[chosen] @ rng.normal(size=searched.shape[1]))]
    chosen = np.sort(chosen.reshape(_ISLANDS, _ISLAND_SIZE), axis=1)
    return points[chosen], scores[chosen]


def _scatter(count: int, dimensions: int, rng: np.random.Generator) -> np.ndarray:
    """A Latin hypercube."""
    strata = rng.permuted(np.tile(np.arange(count), (dimensions, 1)), axis=1).T
    return (strata + rng.random(strata.shape)) / count


def _evolve(
    surface: Surface, points: np.ndarray, scores: np.ndarray, generations: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Differential evolution of populations (islands, size, d), each kept sorted with its best first."""
    islands, size, dimensions = points.shape
    island = np.arange(islands)[:, None]
    for _ in range(generations):
        if (scores[:, size // 2] >= scores[:, 0] - _SETTLED).all():
            break
        leader = points[island, rng.integers(max(2, size // 4), size=(islands, size))]
        first = rng.integers(size, size=(islands, size))
        second = (first + rng.integers(1, size, size=(islands, size))) % size
        step = rng.uniform(0.4, 1.0, size=(islands, size, 1))
        mutants = points + step * (leader - points + points[island, first] - points[island, second])
        children = np.where(rng.random(points.shape) < 0.9, mutants, points).clip(0, 1)
        children, child_scores = surface.score_best_choices(children.reshape(-1, dimensions))
        child_scores = child_scores.reshape(islands, size)
        better = child_scores >= scores
        points = np.where(better[..., None], children.reshape(points.shape), points)
        scores = np.where(better, child_scores, scores)
        order = np.argsort(-scores, axis=1, kind="stable")
        points, scores = points[island, order], scores[island, order]
    return points, scores


def polish_distinct(surface: Surface, leaders: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Climb a smooth surface from its best point, and from each leader that lies elsewhere; give their new scores."""
    best = surface.ranked()[0][0]
    starts, tops, reached = [best], [_climb(surface, best)], scores.copy()
    for index in np.argsort(-scores):
        distances = np.abs(np.array(starts) - leaders[index]).max(axis=1)
        if distances.min() > _SAME_HILL:
            starts.append(leaders[index])
            tops.append(_climb(surface, leaders[index]))
            distances = np.append(distances, 0)
        reached[index] = tops[distances.argmin()]
    return reached


def _climb(surface: Surface, start: np.ndarray) -> float:
    from scipy.optimize import minimize

    dimensions = len(start)
    offsets = 1e-6 * np.concatenate([np.zeros((1, dimensions)), np.eye(dimensions), -np.eye(dimensions)])

    def descent(point: np.ndarray) -> tuple[float, np.ndarray]:
        probes = (point + offsets).clip(0, 1)
        scores = surface.score(probes)
        if not np.isfinite(scores).all():
            return np.inf, np.zeros(dimensions)
        ahead, behind = np.split(scores[1:], 2)
        return -scores[0], (behind - ahead) / np.diagonal(probes[1 : dimensions + 1] - probes[dimensions + 1 :])

    options = {"ftol": 1e-12, "gtol": 1e-6, "maxfun": 200}
    return -minimize(descent, start, jac=True, method="L-BFGS-B", bounds=[(0, 1)] * dimensions, options=options).fun
