"""Reading many events files against pybids and pandas; with `scaling`, a point fit's time and memory by study size."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import best_time, print_table, time_command
from data_schemas import open_output, read_study, write_events


def write_dataset(root: Path, participants: int, sessions: int, runs: int, trials: int) -> None:
    """A BIDS dataset of learners who are right four times in five."""
    rng, size = np.random.default_rng(0), sessions * runs * trials
    session, run, _ = np.unravel_index(np.arange(size), (sessions, runs, trials))
    with open_output(root, "simulation", raw=True) as out:
        for number in range(1, participants + 1):
            name = f"sub-{number:04}"
            onset = rng.uniform(5, 7, (sessions * runs, trials)).cumsum(axis=1).ravel().round(3)
            stimulus, correct = rng.integers(4, size=size), rng.random(size) < 0.8
            table = {
                "source": [
                    f"{name}/ses-{s}/func/{name}_ses-{s}_task-x_run-{r}"
                    for s, r in zip(session + 1, run + 1, strict=True)
                ],
                "onset": onset,
                "duration": 1.5,
                "stimulus": [f"image{code}" for code in stimulus + 4 * session],
                "response": np.where(correct == stimulus % 2, "left", "right"),
                "feedback": correct.astype(int),
                "feedback_onset": (onset + 3).round(3),
                "response_time": rng.uniform(0.3, 1.4, size).round(3),
            }
            write_events(out, pd.DataFrame(table))


def reading(folder: Path) -> None:
    from bids import BIDSLayout

    whole, sample = folder / "whole", folder / "sample"
    write_dataset(whole, 625, 4, 2, 96)
    write_dataset(sample, 63, 4, 2, 96)
    for sidecar in folder.rglob("*_events.json"):
        sidecar.replace(sample / "task-x_events.json")
    files = sorted(whole.rglob("*_events.tsv"))
    ours = best_time(lambda: read_study(whole), repeats=2)
    times = {
        "read_study: find, read and check": ours,
        "pybids: index only, with one top-level sidecar (from 504 files)": best_time(lambda: BIDSLayout(sample), 1)
        * 625
        / 63,
        "pybids: index only, with no sidecar at all": best_time(lambda: BIDSLayout(whole), 1),
        "pandas: read_csv only": best_time(lambda: [pd.read_csv(file, sep="\t") for file in files], 1),
    }
    rows = [(name, seconds, seconds / ours) for name, seconds in times.items()]
    print_table([f"{len(files):,} events files of 96 trials", "seconds", "× ours"], rows)


def scaling(folder: Path) -> None:
    def fit(participants: int, runs: int) -> tuple:
        data, out = (folder / f"{kind}-{participants}-{runs}" for kind in ("data", "fit"))
        write_dataset(data, participants, 4, runs, 96)
        cost = time_command("fit", data, out, "--model", "delta", "--method", "mle")
        trials = 4 * runs * 96
        return participants, trials, cost.seconds, 1e6 * cost.seconds / (participants * trials), cost.total_gb

    fit(1, 1)  # Compiles the kernel.
    sizes = [(41, 2), (410, 2), (41, 20), (410, 20)]
    print_table(["participants", "trials each", "seconds", "µs per trial", "peak GB"], (fit(*size) for size in sizes))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (scaling if sys.argv[1:] == ["scaling"] else reading)(Path(temporary))
