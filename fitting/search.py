"""Global search of the unit cube, in batches that fill the kernel's lanes."""

from dataclasses import dataclass

import numpy as np

from .surface import Surface

BATCH = 32


@dataclass(frozen=True)
class Plan:
    """How a search spends its evaluations."""

    scatter: int
    islands: int
    island_size: int
    generations_apart: int
    final_size: int
    generations_together: int


def plan_search(dimensions: int, effort: float) -> Plan:
    """A budget that grows with the dimensions searched, and in proportion to `effort`."""
    breadth = effort**0.7
    length = effort**0.3 * dimensions
    return Plan(
        scatter=BATCH * max(1, round(3 * dimensions * effort)),
        islands=2 * max(1, round(2 * breadth)),
        island_size=BATCH // 2,
        generations_apart=round(6 * length),
        final_size=BATCH * max(1, round(breadth)),
        generations_together=round(6 * length),
    )


def search(surface: Surface, starts: np.ndarray, plan: Plan, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Scatter points, evolve separate islands from the best of them, then let the islands' best compete.

    Returns the best point and score that each island reached on its own.
    """
    dimensions = len(surface.parameters)
    scattered = np.concatenate([starts, _scatter(plan.scatter - len(starts), dimensions, rng)])
    points, scores = surface.score_best_choices(scattered)
    chosen = np.argsort(-scores, kind="stable")[: plan.islands * plan.island_size].reshape(-1, plan.islands).T
    points, scores = _evolve(surface, points[chosen], scores[chosen], plan.generations_apart, rng)
    leaders = points[:, 0], scores[:, 0]
    points, scores = points.reshape(-1, dimensions), scores.ravel()
    chosen = np.argsort(-scores, kind="stable")[None, : plan.final_size]
    _evolve(surface, points[chosen], scores[chosen], plan.generations_together, rng)
    return leaders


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


def polish(surface: Surface, start: np.ndarray) -> float:
    """Climb a smooth surface from `start` to the top of its mode, and give the score there."""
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
