"""A fit in plain words."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import pandas as pd

import gsr

if TYPE_CHECKING:
    from gsr_app.workflows.fit_result import Fit

METHOD_NAMES = {"mle": "maximum likelihood", "map": "maximum a posteriori", "bayes": "hierarchical Bayes"}
SIMULATED = "These data are simulated."
_CONTROLS = ("sr-practice", "gsr-constant")


def describe_fit(fit: Fit) -> str:
    """What was fitted, each model's median estimates, and the notes and warnings."""
    people = fit.parameters["participant_id"].nunique()
    lines = [f"{people} participant{'s' * (people != 1)}, by {METHOD_NAMES[fit.method]}. Median estimates:"]
    for name, entry in fit.record.items():
        rows = fit.estimates(name)
        medians = ", ".join(f"{p} {rows[p].median():.3g}" for p in entry["free"] if rows[p].notna().any())
        lines.append(
            f"  {name}: {medians or 'nothing to fit'}; log-likelihood {rows['log_likelihood'].sum():.2f} in all"
        )
    wrapper = textwrap.TextWrapper(110, "  - ", "    ", break_on_hyphens=False)
    for title, sentences in (("Notes:", fit.notes), ("Warnings:", fit.warnings)):
        lines += [title, *map(wrapper.fill, sentences)] if sentences else []
    return "\n".join([*lines, *([f"Results are in {fit.directory}."] if fit.directory else [])])


def fit_notes(fit: Fit) -> list[str]:
    """How the data were read, and what each model's fit says of itself."""
    notes = list(fit.study.notes)
    for name, entry in fit.record.items():
        rows = fit.estimates(name)
        notes += [f"{name}: {note}" for note in entry["notes"]]
        if idle := _counted({p: rows[p].isna().sum() for p in entry["free"]}, len(rows)):
            notes.append(f"{name}: These cannot act on the data, and are n/a: {idle}.")
    return notes


def fit_warnings(fit: Fit) -> list[str]:
    """Unconstrained parameters, estimates at a bound, and claims that the fit alone cannot support."""
    warnings = []
    for name, entry in fit.record.items():
        rows = fit.estimates(name)
        warnings += [f"{name}: {warning}" for warning in entry["warnings"]]
        for column, what in (("unconstrained", "The data did not constrain"), ("at_bound", "Estimated at a bound:")):
            if fit.method != "bayes" and (flagged := _counted(_flags(rows[column]), len(rows))):
                warnings.append(f"{name}: {what} {flagged}.")
    bare = {name.removesuffix(gsr.STICKY): name for name in fit.record}
    claims = [
        bare[name]
        for name in ("gsr", "sr-prev", "gsr-matched")
        if name in bare
        and "omega_prev" in fit.record[bare[name]]["free"]
        and fit.estimates(bare[name])["omega_prev"].notna().any()
    ]
    if claims and (untested := [control for control in _CONTROLS if control not in bare]):
        warnings.append(
            f"omega_prev above 0 does not show that a schema was learned: practice, or a constant pull, can mimic it. "
            f"{claims[0]} has not been tested against {' and '.join(untested)}; fit that too and run `gsr compare`."
        )
    return warnings


def _flags(column: pd.Series) -> dict[str, int]:
    return column.str.split(",").explode().value_counts(sort=False).drop("none", errors="ignore").to_dict()


def _counted(counts: dict[str, int], total: int) -> str:
    return ", ".join(f"{name} ({count} of {total})" for name, count in counts.items() if count)
