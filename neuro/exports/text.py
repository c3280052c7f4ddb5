"""Regressors as text files: BIDS events for nilearn, three-column files for FSL, and timing files for AFNI."""

import re
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from data_schemas import InputError, Output
from neuro.modulators import EVENT_TYPES, SCALING, Events, Regressors

SECONDS = "Seconds from the first stored volume, not shifted for slice timing."
EVENT_COLUMNS = {
    "onset": {"Description": SECONDS, "Units": "s"},
    "duration": {"Description": "How long the event lasts.", "Units": "s"},
    "trial_type": "The design column that this row belongs to.",
}

Files = list[dict[str, Any]]
Writer = Callable[[Output, Regressors], Files]


def file_labels(names: Iterable[str]) -> dict[str, str]:
    """Names as parts of file names, in which they must still differ where letter case does not count."""
    labels: dict[str, str] = {}
    owners: dict[str, str] = {}
    for name in names:
        labels[name] = re.sub(r"\W", "_", name, flags=re.ASCII)[:60]
        if owners.setdefault(labels[name].lower(), name) != name:
            raise InputError(f"{owners[labels[name].lower()]!r} and {name!r} would share a file name. Rename one.")
    return labels


def write_bids(out: Output, regressors: Regressors) -> Files:
    """An events file per run, with a row for each event and design column."""
    files = []
    for run in regressors.runs:
        columns = dict(run.columns())
        onset, duration, height = np.concatenate(list(columns.values())).T
        trial_type = np.repeat(list(columns), [len(rows) for rows in columns.values()])
        table = pd.DataFrame({"onset": onset, "duration": duration, "trial_type": trial_type, "modulation": height})
        file = f"{run.source}_events.tsv"
        out.write_table(file, table.sort_values("onset", kind="stable"), EVENT_COLUMNS | {"modulation": SCALING})
        files.append({"file": file, "regressors": list(columns)})
    return files


def write_fsl(out: Output, regressors: Regressors) -> Files:
    """A file of `onset duration height` rows for each run and design column."""
    files = []
    for run in regressors.runs:
        columns = dict(run.columns())
        for name, label in file_labels(columns).items():
            file = f"{run.source}_{label}.txt"
            out.write_text(file, "".join(" ".join(map(_number, row)) + "\n" for row in columns[name].tolist()))
            files.append({"file": file, "regressors": [name]})
    return files


def write_afni(out: Output, regressors: Regressors) -> Files:
    """A file for each session and event type, with a line per run and each modulator as a married amplitude."""
    files = []
    sessions = sorted({session for run in regressors.runs for session in run.sessions})
    grouped = {session: [run for run in regressors.runs if session in run.sessions] for session in sessions}
    stems = {session: _shared_stem([run.source for run in runs]) for session, runs in grouped.items()}
    for session, runs in grouped.items():
        stem = stems[session] + (f"_instance-{session}" if list(stems.values()).count(stems[session]) > 1 else "")
        for kind in EVENT_TYPES:
            lines = [
                next((each for each in run.events if (each.name, each.session) == (kind, session)), None)
                for run in runs
            ]
            present = [events for events in lines if events]
            if not present:
                continue
            names = [name for name in regressors.modulators if any(name in each.modulators for each in present)]
            durations = np.unique(np.concatenate([events.durations for events in present]))
            entries = [_married(events, names, len(durations) > 1) if events else ["*"] for events in lines]
            if max(map(len, entries)) < 2:
                entries[0].append("*")  # A single column would be read as times from the start of run 1.
            file = f"{stem}_{kind}.1D"
            out.write_text(file, "".join(" ".join(line) + "\n" for line in entries))
            option = "-stim_times_AM2" if names else "-stim_times_AM1" if len(durations) > 1 else "-stim_times"
            files.append(
                {
                    "file": file,
                    "regressors": [kind, *names],
                    "amplitudes": names,
                    "lines": [run.source for run in runs],
                    "option": option,
                    "response_model": "dmUBLOCK" if len(durations) > 1 else f"SPMG1({_number(durations[0])})",
                }
            )
    return files


def _married(events: Events, names: list[str], with_durations: bool) -> list[str]:
    heights = events.heights()
    entries = []
    for index, (onset, duration) in enumerate(zip(events.onsets, events.durations, strict=True)):
        amplitudes = ",".join(_number(heights[name][index] if name in heights else 0) for name in names)
        entries.append(_number(onset) + f"*{amplitudes}" * bool(names) + f":{_number(duration)}" * with_durations)
    return entries


def _shared_stem(sources: list[str]) -> str:
    """The first run's folder, and the entities that all runs have in common."""
    first, *others = (PurePosixPath(source) for source in sources)
    parts = [part for part in first.name.split("_") if all(part in other.name.split("_") for other in others)]
    return str(first.with_name("_".join(parts)))


def _number(value: float) -> str:
    """Every digit and no exponent, which not all readers take."""
    return np.format_float_positional(float(value), trim="-")
