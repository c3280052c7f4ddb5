"""One participant's export, with the diagnostics of the design that it describes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import pandas as pd

from neuro.acquisition import check_repetition_time, raw_metadata, read_acquisition
from neuro.collinearity import diagnose, planned_scan
from neuro.contrasts import plan_contrasts
from neuro.design import Scan, run_designs
from neuro.exports.formats import manifest_entry
from neuro.exports.text import Writer
from neuro.fmriprep import RunFiles
from neuro.modulators import Regressors, RunRegressors, build_regressors
from neuro.participant import Analysis

ASSUMED_TR = 2.0


@dataclass
class ParticipantExport:
    """`timings` holds each run's TR and StartTime, None where unknown; `example` is the fullest run's design."""

    regressors: Regressors
    example: tuple[str, pd.DataFrame] = field(default_factory=lambda: ("", pd.DataFrame()))
    manifest: dict[str, Any] = field(default_factory=dict)
    collinearity: list[dict[str, Any]] = field(default_factory=list)
    efficiency: list[dict[str, Any]] = field(default_factory=list)
    timings: list[tuple[float | None, float | None]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def divisors(self) -> dict[str, float]:
        return self.regressors.divisors


def export_participant(
    trials: pd.DataFrame, files: Mapping[str, RunFiles], analysis: Analysis, write: Writer
) -> ParticipantExport:
    """Check every run's design, and only then write the participant's files."""
    settings, contrasts = analysis.settings, plan_contrasts(analysis.settings)
    result = ParticipantExport(build_regressors(trials, settings))
    for run in build_regressors(trials, settings, novelty=True).runs:
        scan = _scan(run, files.get(run.source), analysis, result)
        designs = run_designs(run, scan, settings)
        collinearity, efficiency = diagnose(run, designs, scan, contrasts, settings)
        result.collinearity += collinearity
        result.efficiency += efficiency
        design = designs[""]
        result.warnings += [
            f"In some runs {name} adds nothing to the design's other columns. It is exported all the same, so leave it "
            "out where the other package finds the design singular."
            for name, _ in run.columns()
            if name in design.dropped
        ]
        if len(design.task) >= result.example[1].shape[1]:
            columns = {design.labels[column]: design.matrix[:, column] for column in design.task.values()}
            result.example = run.source, pd.DataFrame({**columns, "time": scan.frame_times})
    written = write(analysis.out, result.regressors)
    result.manifest = manifest_entry(result.regressors, written)
    for entry, (tr, start_time) in zip(result.manifest["runs"].values(), result.timings, strict=True):
        entry |= {"repetition_time": tr, "start_time": start_time}
    return result


def _scan(run: RunRegressors, files: RunFiles | None, analysis: Analysis, result: ParticipantExport) -> Scan:
    settings = analysis.settings
    if files:
        acquisition = read_acquisition(files, settings, analysis.version, analysis.raw_root)
        result.timings.append((acquisition.scan.tr, acquisition.scan.start_time))
        result.warnings += [acquisition.timing_warning] if acquisition.timing_warning else []
        return acquisition.scan
    name = PurePosixPath(run.source).name
    tr = settings.repetition_time or raw_metadata(analysis.raw_root, name).get("RepetitionTime")
    check_repetition_time(tr or ASSUMED_TR, f"{run.source}_bold.json")
    result.timings.append((tr, settings.start_time))
    return planned_scan(run, tr or ASSUMED_TR, settings.start_time or 0.0)
