"""Reading a whole study, one participant at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from .bids import bids_source
from .cells import clean, folded, listing
from .columns import likely_columns, missing_column
from .config import Config, load_settings
from .errors import InputError
from .fields import Codebook
from .instances import number_instances, split_instances
from .long_table import NOBODY, table_source
from .naming import participant_label
from .refusals import MOST_ACTIONS, check_participant
from .runs import Run, RunReader
from .settings import LABEL_COLUMNS
from .shelf import Shelf
from .sources import Source, natural_key
from .study import LEFT_OUT_COLUMNS, Study, describe_participants
from .trial_table import ONE_STATE, Coded, TrialTables


def read_study(data: Path | str | pd.DataFrame, settings: Config = None, *, keep_going: bool = False) -> Study:
    """Read a BIDS dataset, a long table (TSV, CSV, xlsx) or a DataFrame, by `StudySettings` or a study.toml.

    Any fault is an `InputError`. With `keep_going`, one that concerns a single participant goes to `Study.faults`.
    """
    settings = load_settings(settings)
    codebook = Codebook(settings)
    source = open_source(data, codebook)
    excluded = _named(settings.exclude, source, "exclude")
    available = [name for name in sorted(source.participant_ids, key=natural_key) if name not in excluded]
    wanted = _named(settings.participants, source, "--participant-label") or set(available)
    tally = _Tally(source, RunReader(codebook, source.place_columns))
    tally.left_out += [(name, "n/a", "excluded in the settings", pd.NA) for name in sorted(excluded)]
    faults = {}
    for participant in available:
        if participant in wanted:
            try:
                tally.add(participant, keep=True)
            except InputError as error:
                if not keep_going:
                    raise
                faults[participant] = str(error)
    # The task's actions and sessions are those of the whole dataset, so that a fit does not depend on who else is fitted.
    for participant in available:
        if participant not in wanted:
            with suppress(InputError):
                tally.add(participant, keep=False)
    if not tally.kept:
        reasons = listing(dict.fromkeys(reason for _, _, reason, _ in tally.left_out))
        empty = f"The data are empty: no trial is left ({reasons}). Check the files, and any filters in study.toml."
        raise InputError(next(iter(faults.values()), empty))
    return tally.study(None if isinstance(data, pd.DataFrame) else Path(data).resolve(), faults)


def open_source(data: Path | str | pd.DataFrame, codebook: Codebook) -> Source:
    """The runs in a BIDS folder or in a long table."""
    if isinstance(data, pd.DataFrame):
        return table_source(data, codebook)
    path = Path(data)
    return bids_source(path, codebook.settings) if path.is_dir() else table_source(path, codebook)


def _named(labels: Sequence[str], source: Source, setting: str) -> set[str]:
    known = {name.casefold(): name for name in source.participant_ids} | {name: name for name in source.participant_ids}
    found = set()
    for label in labels:
        spellings = (label, f"sub-{label}", participant_label(label), participant_label(label).casefold())
        name = next((known[spelling] for spelling in spellings if spelling in known), None)
        if name is None:
            ids = listing(sorted(source.participant_ids, key=natural_key))
            raise InputError(f"{setting} names {label!r}, but the participants with this task are {ids}.")
        found.add(name)
    return found


@dataclass
class _Tally:
    """What the participants read so far add up to."""

    source: Source
    reader: RunReader
    shelf: Shelf = field(default_factory=Shelf)
    kept: list[str] = field(default_factory=list)
    instances: dict[str, list[str]] = field(default_factory=dict)
    actions: set[int] = field(default_factory=set)
    rewards: list[float] = field(default_factory=list)
    filled: dict[str, None] = field(default_factory=dict)
    left_out: list[tuple] = field(default_factory=list)
    first: Run | None = None

    def add(self, participant: str, keep: bool) -> None:
        runs, settings = [], self.reader.codebook.settings
        for place in self.source.runs_of(participant):
            reasons: Counter[str] = Counter()
            if run := self.reader.read(place, reasons):
                self._require_same_columns(run)
                runs.append(run)
            if keep:
                counts = +reasons if len(place.sheet) else {"a file with no rows": 0}
                self.left_out += [(participant, place.source, *item) for item in counts.items()]
        if not runs:
            if keep and participant != NOBODY:
                self.reader.notes.add(f"{participant} has no trials, and was left out.")
            return
        names, instance = split_instances(participant, runs, settings)
        check_participant(participant, runs, instance, settings)
        coded = Coded.from_runs(runs, instance)
        self.instances[participant] = names
        self._count_task(coded.values)
        if keep:
            self.kept.append(participant)
            self.shelf.add(participant, coded)
            self.filled |= dict.fromkeys(coded.filled_columns())

    def _require_same_columns(self, run: Run) -> None:
        self.first = self.first or run
        for ours in ("stimulus", "options", "instance"):
            if (ours in run.values) != (ours in self.first.values):
                raise missing_column((self.first if ours in run.values else run).place.sheet, ours)

    def _count_task(self, values: Mapping[str, np.ndarray]) -> None:
        self.actions.update(np.unique(values["response"]).tolist())
        if "options" in values:
            offers = self.reader.codebook.vocabularies["options"].first_spellings
            codes = np.unique(values["options"][values["options"] >= 0])
            self.actions.update(int(action) for code in codes for action in offers[code].split("|"))
        if "reward" in values:
            seen = values["reward"][(values["response"] >= 0) & ~np.isnan(values["reward"])]
            self.rewards += [float(seen.min()), float(seen.max())] if seen.size else []

    def study(self, root: Path | None, faults: dict[str, str]) -> Study:
        codebook, ids = self.reader.codebook, tuple(self.kept)
        settings = codebook.settings
        labels = {ours: self._labels(ours) for ours in LABEL_COLUMNS}
        offers = ["|".join(labels["response"][int(code)] for code in offer.split("|")) for offer in labels["options"]]
        taken = sorted((labels["response"][code] for code in self.actions - {-1}), key=natural_key)
        actions = tuple(map(clean, settings.actions or taken))
        _check_actions(actions, taken)
        columns = [name for name in self.filled if name not in self.reader.text_columns]
        numbers = number_instances(self.instances, settings)
        tables = TrialTables(self.shelf, labels | {"options": offers}, numbers, columns)
        stimuli = settings.stimuli and tuple(map(clean, settings.stimuli))
        resolved = {"task": settings.task or self.source.task or None, "stimuli": stimuli}
        left_out = pd.DataFrame(self.left_out, columns=LEFT_OUT_COLUMNS).astype({"rows": "Int64"})
        participants = describe_participants(self.source.participants(), ids)
        settings, outcomes, notes = settings.model_copy(update=resolved), self._outcome_range(), self._notes()
        return Study(ids, actions, settings, outcomes, participants, tables, root, left_out, notes, faults)

    def _labels(self, ours: str) -> list[str]:
        settings = self.reader.codebook.settings
        declared = settings.stimuli if ours == "stimulus" else settings.actions
        spellings = self.reader.codebook.vocabularies[ours].spellings(declared or ())
        if merged := [" = ".join(each) for each in spellings if len(each) > 1 and ours != "correct_response"]:
            self.reader.notes.add(
                f"Labels of {ours} that differ only in case were read as one: {listing(merged, 4)}. "
                "Set case_sensitive = true if they are different."
            )
        return [each[0] for each in spellings]

    def _outcome_range(self) -> tuple[float, float]:
        if self.reader.codebook.settings.learn_from == "feedback":
            return 0.0, 1.0
        if len(set(self.rewards)) < 2:
            raise InputError('learn_from is "reward", but the rewards never vary. Check the column mapped to reward.')
        return min(self.rewards), max(self.rewards)

    def _notes(self) -> tuple[str, ...]:
        notes, settings = self.reader.notes | self.source.notes, self.reader.codebook.settings
        header, columns = next(iter(self.reader.headers.items()))
        if not {"stimulus", "options"} & {*columns, *settings.columns}:
            example = next(iter(likely_columns(header, "stimulus")), "THEIRS")
            notes.add(
                f"There is no stimulus column, so the task was read as having one state ({ONE_STATE!r}), like a bandit. "
                f"Name one with --column stimulus={example}, or confirm this with --column stimulus=none."
            )
        if "feedback" not in columns and not settings.feedback_if_equal and settings.feedback_above is None:
            notes.add(
                "There is no feedback column, so a reward above 0 counts as positive. feedback_above changes that."
            )
        return tuple(sorted(notes))


def _check_actions(actions: tuple[str, ...], taken: Sequence[str]) -> None:
    if undeclared := set(taken) - set(actions):
        if any(folded(label) not in map(folded, actions) for label in undeclared):
            raise InputError(
                f"The data offer or take {listing(sorted(undeclared))}. Add that to the setting `actions`."
            )
    if len(set(actions)) < len(actions):
        raise InputError(f"The setting `actions` lists one twice: {listing(actions)}. Remove it.")
    if not 2 <= len(actions) <= MOST_ACTIONS:
        raise InputError(
            f"A task needs 2 to {MOST_ACTIONS} actions, but the responses are {listing(actions) or 'all missing'}. Name "
            "the right column with --column response=THEIRS, or declare actions = [...] in study.toml. If not "
            'responding is an action, as in go/no-go, map "n/a" to a label in [values.response].'
        )
