"""What `gsr glm` returns, and how that is stored and read back."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from data_schemas import InputError, Output, read_description, read_result_table
from gsr_app.workflows.design_tables import some_of, write_tables
from gsr_app.workflows.glm_tables import TABLES
from neuro.brain_behaviour import detectable_correlation
from neuro.contrasts import GENERALIZATION, PAPER_CONTRASTS, TREND, plan_contrasts
from neuro.exports.text import file_labels
from neuro.group import ALPHA
from neuro.images import open_image
from neuro.modulators import NOVELTY_CONTROLLED, SCALING
from neuro.settings import GlmSettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUMMARY = "summary.json"
MAP_STATISTICS = {
    "effect": "% signal change per SD",
    "t": "One-sample t",
    "p": "Cluster p, corrected over the brain",
    "pSmallVolume": "Cluster p, corrected over the ROIs",
    "mask": "The voxels searched",
}
CORRECTIONS = {"holm": "Holm's method", "fdr": "Benjamini and Hochberg's method", "max-t": "the permuted maximum |t|"}


def map_file(owner: str, contrast: str, statistic: str) -> str:
    """Where the map of a participant, or of the "group", lies in the output folder."""
    return f"{owner}/{owner}_contrast-{file_labels([contrast])[contrast]}_stat-{statistic}_statmap.nii.gz"


@dataclass(frozen=True, repr=False)
class GlmResult:
    """`tables` holds each TSV by its stem, also as an attribute: `result.roi_contrasts`.

    `maps` holds nibabel images by contrast and statistic: `result.maps["pe_local"]["t"]`.
    """

    tables: Mapping[str, pd.DataFrame]
    settings: GlmSettings
    origin: str
    space: str
    simulated: bool
    warnings: list[str]
    failures: dict[str, str]
    directory: Path | None = None
    maps: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name in TABLES and name in self.tables:
            return self.tables[name]
        raise AttributeError(f"This result has no table or attribute {name!r}.")

    @property
    def headline_contrasts(self) -> list[str]:
        """The paper's four tests and the user's own, or without either the first few of the design."""
        tested = list(self.roi_contrasts["contrast"].unique() if "roi_contrasts" in self.tables else self.maps)
        paper = [name + suffix for suffix in ("", TREND) for name in PAPER_CONTRASTS if name + suffix in tested]
        own = [name for name in self.settings.contrasts if name in tested]
        return (paper + own or [name for name in tested if not name.endswith(NOVELTY_CONTROLLED)])[:8]

    @property
    def design(self) -> str:
        """The choices that a reader needs in order to compare these effects with anyone else's."""
        runs, settings = self.runs, self.settings
        starts = some_of([f"{start:g}" for start in sorted(runs["start_time"].unique())])
        return (
            f"{len(runs)} runs of {runs['participant_id'].nunique()} participants in space {self.space}, with "
            f"modulators from {self.origin}. {SCALING} HRF {settings.hrf}; StartTime {starts} s; confounds "
            f"{', '.join(settings.confounds)}; {runs['flagged'].sum()} volumes scrubbed."
        )

    @property
    def findings(self) -> list[str]:
        """The results in sentences, each of which says so if the data are simulated."""
        found = []
        if len(claims := self.tables.get("roi_dominance", pd.DataFrame()).dropna()):
            for suffix, claim in (("", "outweighs both"), (TREND, "grows over sessions, and faster than both")):
                plain, controlled = (
                    claims[claims["claim"] == f"generalization_dominates{suffix}{control}"]
                    for control in ("", NOVELTY_CONTROLLED)
                )
                if len(plain):
                    found.append(
                        f"Generalization {claim} other prediction errors in {_where(plain)}"
                        + f"; with novelty controlled, in {_where(controlled)}" * bool(len(controlled))
                    )
        elif len(tests := self.tables.get("roi_contrasts", pd.DataFrame()).dropna()):
            found += [
                f"{name} differs from 0 in {_where(tests[tests['contrast'] == name])}"
                for name in self.headline_contrasts
                if name in set(tests["contrast"])
            ]
        if len(pairs := self.tables.get("brain_behaviour", pd.DataFrame()).dropna()):
            pairs = pairs[(pairs["contrast"] == GENERALIZATION) & (pairs["method"] == "pearson")]
            found += [
                f"The generalization effect correlates with inference accuracy in {_where(pairs)}. With {n} people, "
                f"only r above about {detectable_correlation(n):.2f} is found with 80% power"
                for n in pairs["n"].nlargest(1)
            ]
        if "clusters" in self.tables:
            kept = self.clusters[(self.clusters["p_corrected"] < ALPHA) & (self.clusters["search"] == "whole_brain")]
            found.append(
                f"{len(kept)} clusters survive whole-brain correction, in {kept['contrast'].nunique()} contrasts"
            )
        return [f"{'Simulated data: ' * self.simulated}{text}." for text in found]

    def plot(self) -> "Figure":
        """The main contrasts in each ROI, with and without the novelty control."""
        from neuro.figures import plot_contrasts

        return plot_contrasts(self.roi_contrasts, self.headline_contrasts, self.simulated)

    def plot_sessions(self) -> "Figure":
        """Each modulator's effect by session and ROI."""
        from neuro.figures import plot_session_effects

        return plot_session_effects(self.roi_effects, list(self.settings.tested), self.simulated)

    def plot_behaviour(self) -> "Figure":
        """The generalization effect against inference accuracy."""
        from neuro.figures import plot_behaviour

        return plot_behaviour(self.brain_behaviour_points, self.brain_behaviour, self.simulated)

    def plot_robustness(self) -> "Figure":
        """The t of the main contrasts under each variant of the analysis."""
        from neuro.figures import plot_robustness

        return plot_robustness(self.robustness, self.headline_contrasts[:4], self.simulated)

    def plot_map(self, contrast: str) -> "Figure":
        """A contrast's significant clusters in a glass brain."""
        from neuro.figures import plot_map

        if contrast not in self.maps:
            raise InputError(f"There is no group map of {contrast!r}, only of: {', '.join(self.maps) or 'nothing'}.")
        return plot_map(self.maps[contrast], contrast, self.simulated)

    def write(self, out: Output, inputs: Mapping[str, object]) -> None:
        """Store the tables, and a summary that says how and from what they were made."""
        write_tables(out, self.tables, TABLES, self.simulated)
        summary = {name: getattr(self, name) for name in ("simulated", "design", "findings", "warnings", "failures")}
        listing = {"tables": list(self.tables), "maps": {name: list(maps) for name, maps in self.maps.items()}}
        weights = {contrast.name: contrast.weights for contrast in plan_contrasts(self.settings)}
        made = {"origin": self.origin, "space": self.space, "contrasts": weights, "inputs": inputs}
        out.write_json(SUMMARY, summary | made | listing)

    def __repr__(self) -> str:
        lines = ["Simulated data. " * self.simulated + self.design]
        if (names := self.headline_contrasts) and "roi_contrasts" in self.tables:
            shown = self.roi_contrasts[self.roi_contrasts["contrast"].isin(names)].drop(columns="df")
            lines.append(shown.to_string(index=False, float_format="{:.3g}".format, na_rep="n/a", max_rows=60))
            lines.append(
                f"Effects are % signal change per SD; p is corrected by {CORRECTIONS[self.settings.correction]}."
            )
        return "\n".join([*lines, *self.findings, *(f"Warning: {text}" for text in self.warnings)])


def load_glm(directory: Path | str) -> GlmResult:
    """The result stored in a folder that `glm` wrote."""
    folder = Path(directory)
    settings = GlmSettings.model_validate(read_description(folder, "glm").settings["glm"])
    summary = json.loads((folder / SUMMARY).read_bytes())
    tables = {name: read_result_table(folder / f"{name}.tsv") for name in summary["tables"]}
    maps = {
        contrast: {statistic: open_image(folder / map_file("group", contrast, statistic)) for statistic in statistics}
        for contrast, statistics in summary["maps"].items()
    }
    described = (summary[name] for name in ("origin", "space", "simulated", "warnings", "failures"))
    origin, space, simulated, warnings, failures = described
    return GlmResult(tables, settings, origin, space, simulated, warnings, failures, folder, maps)


def _where(tests: pd.DataFrame) -> str:
    """The ROIs with a corrected p below 0.05, each with the sign of a negative effect."""
    size = next((tests[name] for name in ("effect", "r") if name in tests), pd.Series(1, tests.index))
    names = tests["roi"] + size.map(lambda value: " (negatively)" if value < 0 else "")
    return ", ".join(names[tests["p_corrected"] < ALPHA]) or "no ROI"
