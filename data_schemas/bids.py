"""Finding a task's runs in a BIDS dataset, in the order in which they happened."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import pandas as pd

from .cells import is_missing, listing
from .columns import find_column
from .description import is_output, read_description
from .errors import InputError
from .naming import participant_label
from .runs import RunRows
from .settings import NO_COLUMN, PLACE_COLUMNS, StudySettings
from .sheets import join_sheets, read_sheets
from .sources import Source, choose_task, natural_key, order_labels, order_sessions, place_key
from .user_tables import read_user_table

_EVENTS = re.compile(r"(sub-.*)_(?:events|beh)\.(?:tsv|csv|xlsx)")


@dataclass(frozen=True)
class EventsFile:
    """A file's path in the dataset, that path without its suffix, and the entities in its name."""

    relative: str
    source: str
    entities: dict[str, str]

    @property
    def task(self) -> str:
        return self.entities.get("task", "")

    @property
    def session(self) -> str:
        return self.entities.get("ses", "1")

    @property
    def run(self) -> str:
        return self.entities.get("run", "1")


def bids_source(root: Path, settings: StudySettings) -> Source:
    """The events files of the chosen task, by participant."""
    for ours in PLACE_COLUMNS:
        if settings.columns.get(ours, NO_COLUMN) != NO_COLUMN or ours in settings.values:
            raise InputError(
                f"In BIDS the file names give {ours}, so it cannot be mapped. Drop that setting; if a column marks "
                "separate task instances, name it with --column instance=THEIRS."
            )
    if is_output(root) and not read_description(root).finished:
        raise InputError(f"{root} is unfinished. Run the command that began it again.")
    files = events_files(root, settings)
    task = choose_task({file.task for file in files}, settings, root)
    by_participant = defaultdict(list)
    for file in files:
        if file.task == task:
            by_participant[file.relative.partition("/")[0]].append(file)
    notes: set[str] = set()
    if without := [folder for folder in _subject_folders(root) if folder not in by_participant]:
        notes.add(f"No events file of this task was found for {listing(sorted(without, key=natural_key))}.")
    runs_of = partial(_runs, root, by_participant, settings, notes)
    return Source(task, list(by_participant), runs_of, partial(_participants, root), PLACE_COLUMNS, notes)


def events_files(root: Path, settings: StudySettings) -> list[EventsFile]:
    """The events files of every task, without those in derivatives/ or sourcedata/."""
    files = [file for folder in _subject_folders(root) for file in _files_under(root, folder)]
    if not files:
        raise InputError(
            f"{root} is empty of trials: it has no sub-*/[ses-*/]<datatype>/*_events.tsv or *_beh.tsv files. "
            "Give the top folder of a BIDS dataset, or one long table."
        )
    if settings.files:
        example = files[0].relative
        files = [file for file in files if any(fnmatch(file.relative, pattern) for pattern in settings.files)]
        if not files:
            raise InputError(f"No path in {root} matches files = {listing(settings.files)}. One path is {example}.")
    return sorted(files, key=lambda file: file.relative)


def _subject_folders(root: Path) -> list[str]:
    return [entry.name for entry in os.scandir(root) if entry.name.startswith("sub-") and entry.is_dir()]


def _files_under(root: Path, relative: str) -> Iterator[EventsFile]:
    for entry in os.scandir(f"{root}/{relative}"):
        if named := _EVENTS.fullmatch(entry.name):
            entities = dict(part.partition("-")[::2] for part in named[1].split("_"))
            for folder in relative.split("/"):
                entity, _, label = folder.partition("-")
                if entity in ("sub", "ses") and entities.setdefault(entity, label) != label:
                    raise InputError(f"{entry.path} lies in {folder}, against its own name. Move or rename it.")
            yield EventsFile(f"{relative}/{entry.name}", f"{relative}/{named[1]}", entities)
        elif relative.count("/") < 2 and not entry.name.startswith(".") and entry.is_dir():
            yield from _files_under(root, f"{relative}/{entry.name}")


def _runs(
    root: Path, files: dict[str, list[EventsFile]], settings: StudySettings, notes: set[str], participant: str
) -> list[RunRows]:
    sessions = defaultdict(list)
    for file in files[participant]:
        sessions[file.session].append(file)
    if len({place_key(label) for label in sessions}) < len(sessions):
        raise InputError(f"{root / participant} has a duplicate session among {listing(sessions)}. Number them apart.")
    scans = _times(root / participant / f"{participant}_scans.tsv", "filename")
    visits = _times(root / participant / f"{participant}_sessions.tsv", "session_id")
    starts = {}
    for label in sessions:
        own = _times(root / participant / f"ses-{label}" / f"{participant}_ses-{label}_scans.tsv", "filename")
        scans |= own
        starts[label] = visits.get(f"ses-{label}") or visits.get(label) or min(own.values(), default=None)
    if settings.session_order or not _distinct(list(starts.values())):
        order = order_sessions(list(sessions), settings, notes)
    else:
        order = sorted(sessions, key=lambda label: starts[label] or datetime.min)
    return [
        RunRows(join_sheets(read_sheets(root / file.relative, settings)), label, run, file.source)
        for label in order
        for run, file in _ordered_runs(root, sessions[label], scans, notes)
    ]


def _ordered_runs(
    root: Path, files: list[EventsFile], scans: dict[str, datetime], notes: set[str]
) -> list[tuple[str, EventsFile]]:
    stems = [file.source.rpartition("/")[2] for file in files]
    times = [min((time for name, time in scans.items() if _same_run(name, stem)), default=None) for stem in stems]
    places = [place_key(file.run) for file in files]
    repeated = [file for file, place in zip(files, places, strict=True) if places.count(place) > 1]
    if _distinct(times):
        files = [file for _, file in sorted(zip(times, files, strict=True), key=lambda pair: pair[0] or datetime.min)]
        # Runs told apart only by acq- or dir- are numbered by their times.
        return [(str(number) if repeated else file.run, file) for number, file in enumerate(files, start=1)]
    if repeated:
        twins = [file.relative for file in repeated if place_key(file.run) == place_key(repeated[0].run)]
        raise InputError(
            f"Duplicate run in {root}: {twins[0]} and {twins[1]} have the same session and run. Number them apart, "
            'give each an acq_time in scans.tsv, or choose one kind with files = ["*/func/*"] in study.toml.'
        )
    by_run = {file.run: file for file in files}
    return [(run, by_run[run]) for run in order_labels(by_run, "run", "Number the runs.", notes)]


def _same_run(scan: str, stem: str) -> bool:
    """A scan's name may add entities, such as an echo, to those of its events file."""
    return set(stem.split("_")) <= set(scan.rpartition("/")[2].split("_"))


def _distinct(times: list[datetime | None]) -> bool:
    return None not in times and len(set(times)) == len(times)


def _times(path: Path, key: str) -> dict[str, datetime]:
    if not os.path.lexists(path):
        return {}
    sheet = join_sheets(read_sheets(path))
    names, index = find_column(sheet, key), find_column(sheet, "acq_time")
    if names is None or index is None:
        return {}
    times = {}
    for position, (name, cell) in enumerate(zip(sheet.column(names), sheet.column(index), strict=True)):
        if not is_missing(cell):
            try:
                time = datetime.fromisoformat(cell.strip())
            except ValueError:
                problem = f"{cell!r} is not a BIDS time. Write it as 2024-01-31T13:45:00, or as n/a."
                raise sheet.fault(position, index, problem) from None
            times[name.strip()] = time.replace(tzinfo=None) - (time.utcoffset() or timedelta())
    return times


def _participants(root: Path) -> pd.DataFrame:
    path = root / "participants.tsv"
    if not os.path.lexists(path):
        return pd.DataFrame()
    table = read_user_table(path, text=["participant_id"])
    if "participant_id" not in table:
        raise InputError(f"{path} has no column 'participant_id'. Give its first column that name.")
    table = table.dropna(subset="participant_id").drop_duplicates()
    ids = table.pop("participant_id")
    table.index = pd.Index([name if name.startswith("sub-") else participant_label(name) for name in ids])
    if table.index.has_duplicates:
        twice = table.index[table.index.duplicated()][0]
        raise InputError(f"{path}, column 'participant_id': {twice} has two different rows. Remove one.")
    table.attrs.clear()
    return table
