"""The export formats, with what a user must set in the package that reads each."""

from dataclasses import dataclass
from typing import Any

from data_schemas import InputError, Output
from neuro.exports.stats_model import write_model_events
from neuro.exports.text import Files, Writer, write_afni, write_bids, write_fsl
from neuro.modulators import EVENT_TYPES, Regressors
from neuro.settings import GlmSettings

SPM_MICROTIME_BINS = 16


def _write_spm(out: Output, regressors: Regressors) -> Files:
    from neuro.exports.spm import write_spm

    return write_spm(out, regressors)


@dataclass(frozen=True)
class Format:
    """A writer of one participant's files, and advice with a place for each of the run's timing values."""

    write: Writer
    advice: str


FORMATS = {
    "bids": Format(
        write_bids,
        "In nilearn set hrf_model='{hrf}', high_pass=1/{cutoff:g} and slice_time_ref={fraction}, and build each run's "
        "contrasts by column name, since runs differ in their columns.",
    ),
    "fsl": Format(
        write_fsl,
        "In FEAT choose the 3-column shape and the double-gamma HRF, and leave Orthogonalise off. A column with no "
        "file takes shape 10 (empty). FEAT assumes sampling at mid-TR, which suits fMRIPrep's default slice-time "
        "correction; compare that with {start}.",
    ),
    "afni": Format(
        write_afni,
        "Fit each session with 3dDeconvolve -local_times -stim_times_subtract {start}. The manifest gives each file's "
        "option, response model and order of amplitudes; -stim_times_AM2 adds the unmodulated column itself.",
    ),
    "spm": Format(
        _write_spm,
        "In SPM set the units to secs and the microtime onset to {microtime} of 16. The files switch off "
        "orthogonalisation.",
    ),
    "statsmodel": Format(
        write_model_events,
        "Give pybids or FitLins this folder as a further derivative, and add your confounds to the run node's X. "
        "Where the raw events have a column of the same name, the model uses a copy of ours that ends in _gsr. "
        "Volumes are sampled at {start} + i * TR.",
    ),
}


def export_format(name: str) -> Format:
    """A format by its name."""
    if name not in FORMATS:
        raise InputError(f"There is no export format {name!r}. Choose from: {', '.join(FORMATS)}.")
    return FORMATS[name]


def timing_advice(name: str, settings: GlmSettings, tr: float | None, start_time: float | None) -> str:
    """What to set in the other package. Without one known StartTime, the advice gives the formula."""
    values = {"start": "StartTime", "fraction": "StartTime/TR", "microtime": "16 * StartTime/TR (at least 1)"}
    origin = " StartTime is in the JSON sidecar of each fMRIPrep run, and is 0 without slice-time correction."
    if tr and start_time is not None:
        microtime = max(1, round(SPM_MICROTIME_BINS * start_time / tr))
        values = {"start": f"{start_time:g}", "fraction": f"{start_time / tr:.4g}", "microtime": str(microtime)}
        origin = ""
    return FORMATS[name].advice.format(hrf=settings.hrf, cutoff=settings.drift_cutoff, **values) + origin


def manifest_entry(regressors: Regressors, files: Files) -> dict[str, Any]:
    """One participant's divisors, files, and the regressors that each run has and lacks."""
    runs = {}
    for run in regressors.runs:
        present = [name for name, _ in run.columns()]
        every = [run.label(name, at) for at in run.sessions for name in EVENT_TYPES]
        every += [run.label(name, at) for at in run.sessions for name in regressors.modulators]
        left_out = [name for name in every if name not in present]
        runs[run.source] = {"sessions": run.sessions, "regressors": present, "left_out": left_out}
    return {"divisors": regressors.divisors, "runs": runs, "files": files}
