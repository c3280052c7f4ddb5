"""RDMs, embeddings, dichotomies and comparisons, drawn from the tables of `Findings`."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .distances import coordinates, square_rdm

MOST_LABELS = 16
MOST_PANELS = 16
PLAIN = {"parse_math": False}  # Users' labels are text, whatever dollar signs they hold.
_MEASURE_TITLES = {"ccgp": "CCGP", "parallelism": "parallelism score", "decoding": "decoding accuracy"}


def panels(rows: int, columns: int, size: tuple[float, float], **shared: object) -> tuple[Figure, np.ndarray]:
    """A figure and its grid of axes, each of about `size` inches."""
    figure = Figure(figsize=(size[0] * columns + 0.4, size[1] * rows + 0.3), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **shared)  # type: ignore[call-overload]
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    return figure, grid


def plot_rdms(rdms: pd.DataFrame) -> Figure:
    """Each system's mean RDM."""
    figure, systems = _panel_per_system(rdms)
    for axes, matrix in systems:
        image = axes.imshow(matrix.to_numpy(), interpolation="nearest")
        figure.colorbar(image, ax=axes, shrink=0.6, ticks=[*image.get_clim()], format="%.2g").ax.tick_params(
            labelsize=7
        )
        if len(matrix) <= MOST_LABELS:
            axes.set_xticks(range(len(matrix)), _short(matrix.index), rotation=90, fontsize=7, **PLAIN)
            axes.set_yticks(range(len(matrix)), _short(matrix.index), fontsize=7, **PLAIN)
    return figure


def plot_embeddings(rdms: pd.DataFrame) -> Figure:
    """Each system's conditions on its two widest axes, coloured by the context that follows a "|" in their labels."""
    figure, systems = _panel_per_system(rdms)
    for axes, matrix in systems:
        points = coordinates(np.nan_to_num(matrix.to_numpy()))
        shares = np.append((points**2).sum(axis=0) / max((points**2).sum(), 1e-300), [0, 0])
        x, y = np.hstack([points, np.zeros((len(matrix), 2))]).T[:2]
        groups = pd.factorize(pd.Series([label.partition("|")[2] for label in matrix.index]))[0]
        axes.scatter(x, y, c=[f"C{group % 10}" for group in groups], s=24)
        for label, *point in zip(_short(matrix.index), x, y, strict=True) if len(matrix) <= MOST_LABELS else ():
            axes.annotate(label, point, xytext=(3, 3), textcoords="offset points", fontsize=7, **PLAIN)
        axes.set(xticks=[], yticks=[], xlabel=f"{shares[0]:.0%} of the variance", ylabel=f"{shares[1]:.0%}")
        axes.set_aspect("equal", adjustable="datalim")
        axes.margins(0.18)
    return figure


def plot_dichotomies(dichotomies: pd.DataFrame) -> Figure:
    """Each system's dichotomies in order of their score, over the 5th to 95th percentiles of their nulls."""
    defined = dichotomies.dropna(subset="value")
    systems = dichotomies["system"].unique()[:MOST_PANELS]
    measures = [name for name in _MEASURE_TITLES if (defined["measure"] == name).any()] or ["ccgp"]
    figure, grid = panels(len(systems), len(measures), (3.6, 2.1), sharey="col")
    for row, system in zip(grid, systems, strict=True):
        for axes, measure in zip(row, measures, strict=True):
            own = defined[(defined["system"] == system) & (defined["measure"] == measure)]
            own = own.sort_values("value", ascending=False).reset_index(drop=True)
            colours = np.where(own["variable"].notna(), "C3", "C0")
            axes.vlines(own.index, own["null_low"], own["null_high"], color="0.82", linewidth=4)
            faces = np.where(own["p"] <= 0.05, colours, "white")
            axes.scatter(own.index, own["value"], s=16, facecolors=faces, edgecolors=colours, zorder=3)
            for place, named in enumerate(own.dropna(subset="variable").itertuples()):
                offset = {"xytext": (2, -10 if place % 2 else 5), "textcoords": "offset points"}
                axes.annotate(named.variable, (named.Index, named.value), color="C3", fontsize=7, **offset, **PLAIN)
            axes.set_title(f"{system}: {_MEASURE_TITLES[measure]}", fontsize=9, **PLAIN)
            axes.set_xticks([])
            axes.margins(y=0.15)
    return figure


def plot_comparisons(geometry: pd.DataFrame) -> Figure:
    """ρₐ and CKA of each system with the others, with intervals, null means and the noise ceiling."""
    systems = geometry.loc[geometry["measure"] == "rho_a", "a"].unique()[:MOST_PANELS]
    longest = geometry[geometry["measure"] == "rho_a"].groupby("a").size().max()
    figure, grid = panels(len(systems), 2, (3.6, 0.8 + 0.22 * longest), sharex="col", sharey="row")
    for row, system in zip(grid, systems, strict=True):
        own = geometry[geometry["a"] == system]
        for axes, (measure, title) in zip(row, (("rho_a", "ρₐ"), ("cka", "CKA")), strict=True):
            rows = own[own["measure"] == measure]
            places = -np.arange(len(rows))
            axes.hlines(places, rows["low"], rows["high"], color="C0")
            axes.scatter(rows["value"], places, s=18, color="C0")
            axes.scatter(rows["null_mean"], places, s=18, color="0.5", marker="x")
            axes.set_title(f"{system}: {title}", fontsize=9, **PLAIN)
            axes.set_ylim(0.4 - len(rows), 0.6)
            if measure == "rho_a":
                axes.set_yticks(places, _short(rows["b"], 28), **PLAIN)
        ceiling = own.loc[own["measure"].isin(["noise_ceiling_lower", "noise_ceiling_upper"]), "value"].dropna()
        if len(ceiling) == 2:
            row[0].axvspan(*ceiling, color="0.88", zorder=0)
    return figure


def _panel_per_system(rdms: pd.DataFrame) -> tuple[Figure, Iterator[tuple[Axes, pd.DataFrame]]]:
    systems = list(rdms.groupby("system", sort=False))[:MOST_PANELS]
    rows = math.ceil(len(systems) / 4)
    figure, grid = panels(rows, math.ceil(len(systems) / rows), (2.9, 2.7))
    for axes in grid.flat[len(systems) :]:
        axes.remove()
    for axes, (name, _) in zip(grid.flat, systems, strict=False):
        axes.set_title(name, fontsize=9, **PLAIN)
    return figure, zip(grid.flat, (square_rdm(pairs) for _, pairs in systems), strict=False)


def _short(labels: pd.Index | pd.Series, most: int = 14) -> list[str]:
    return [label if len(label) <= most else label[: most - 1] + "…" for label in labels]
