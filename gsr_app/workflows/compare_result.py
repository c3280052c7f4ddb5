"""The result of `compare`, and its files in a fit's folder."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

import fitting
from data_schemas import Output, read_result_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FILES = {
    "scores": "comparison_participants.tsv",
    "checks": "predictive_checks.tsv",
    "groups": "comparison_groups.tsv",
    "table": "comparison.tsv",
}
_NOTES = "comparison_notes.json"
_SHOWN = {
    "model": "{}",
    "log_evidence": "{:.1f}",
    "log_evidence_gap": "{:.1f}",
    "frequency": "{:.3f}",
    "pxp": "{:.3f}",
    "n_best": "{:.3g}",
    "leave_participant_out_gap": "{:.1f}",
    "held_out_run_gap": "{:.1f}",
}


@dataclass(frozen=True, repr=False)
class Comparison:
    """How the models of one fit rank.

    Attributes:
        table: A row per model, best first.
        scores: A row per participant and model.
        checks: The free-running predictive checks; empty where they were not run.
        groups: Random-effects selection within groups; empty unless asked for.
        basis: What the log evidence is, in a sentence.
        cautions: What was left out or is unreliable.
    """

    table: pd.DataFrame
    scores: pd.DataFrame
    checks: pd.DataFrame
    groups: pd.DataFrame
    basis: str
    cautions: list[str]
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def findings(self) -> list[str]:
        """What the comparison shows, in sentences."""
        return fitting.ranking_findings(self.table) + (fitting.group_findings(self.groups) if len(self.groups) else [])

    @property
    def warnings(self) -> list[str]:
        """What limits those conclusions."""
        best = self.table["model"].iloc[0]
        missed = fitting.missed_statistics(self.checks, best) if len(self.checks) else []
        unmet = [f"Running free, {best} does not reproduce the participants': {'; '.join(missed)}."] if missed else []
        return [*fitting.ranking_warnings(self.table), *unmet, *self.cautions]

    @property
    def overview(self) -> pd.DataFrame:
        """The main columns of `table`, as text."""
        return pd.DataFrame(
            {name: self.table[name].map(form.format) for name, form in _SHOWN.items() if name in self.table}
        )

    def __repr__(self) -> str:
        warnings = [f"Warning: {warning}" for warning in self.warnings]
        return "\n".join([self.overview.to_string(index=False), self.basis, *self.findings, *warnings])

    def plot(self) -> "Figure":
        """Every criterion's gap to the best model, and the models' frequencies."""
        return fitting.plot_ranking(self.table)

    def plot_participants(self) -> "Figure":
        """Each participant's probability of each model."""
        return fitting.plot_attributions(self.scores)

    def plot_checks(self) -> "Figure":
        """Observed behaviour against the free-running behaviour of the four best models."""
        return fitting.plot_checks(self.checks)

    def write(self, out: Output) -> None:
        """Replace any earlier comparison; `comparison.tsv` goes first and comes back last, so it marks a whole one."""
        stored = [name for table in reversed(_FILES.values()) for name in (table, table.replace(".tsv", ".json"))]
        out.delete([name for name in stored if name in out.files()])
        out.write_json(_NOTES, {"basis": self.basis, "cautions": self.cautions, "failures": self.failures})
        for member, name in _FILES.items():
            if len(frame := getattr(self, member)):
                out.write_table(
                    name, frame, fitting.CHECK_COLUMNS if member == "checks" else fitting.COMPARISON_COLUMNS
                )

    @classmethod
    def read(cls, directory: Path) -> "Comparison":
        """The comparison stored in a fit's folder."""
        tables = {
            member: read_result_table(directory / name)
            if member in ("table", "scores") or (directory / name).exists()
            else pd.DataFrame()
            for member, name in _FILES.items()
        }
        return cls(**tables, **json.loads((directory / _NOTES).read_bytes()))
