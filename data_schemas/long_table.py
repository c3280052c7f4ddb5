"""Splitting one long table into participants and runs."""

from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from .cells import folded, is_missing, listing
from .columns import likely_columns, resolve_columns
from .errors import InputError
from .fields import Codebook
from .naming import bids_label, entity_label
from .runs import RunRows
from .settings import PLACE_COLUMNS, TRIAL_COLUMNS
from .sheets import Sheet, join_sheets, read_sheets
from .shelf import Shelf
from .sources import Source, choose_task, order_labels, order_sessions, place_key
from .user_tables import typed_column

DEFAULT_TASK = "learning"
# Rows that name no participant are kept under this one, to be left out or refused with their row numbers.
NOBODY = "n/a"
_ENTITIES = {"participant_id": "sub", "session": "ses", "run": "run", "task": "task"}


def table_source(table: Path | pd.DataFrame, codebook: Codebook) -> Source:
    """The rows of the chosen task, by participant."""
    splitter = _Splitter(codebook, "" if isinstance(table, pd.DataFrame) else table.stem)
    for chunk in read_sheets(table, codebook.settings):
        splitter.add(chunk)
    return splitter.source(chunk)


@dataclass
class _Splitter:
    codebook: Codebook
    file_name: str
    shelf: Shelf = field(default_factory=Shelf)
    groups: set[tuple[int, int]] = field(default_factory=set)
    columns: dict[str, tuple[int, ...]] = field(default_factory=dict)
    labels: dict[str, list[str]] = field(default_factory=dict)
    keys: dict[str, tuple[int, int]] = field(default_factory=dict)
    blank: list[bool] = field(default_factory=list)
    task: str = DEFAULT_TASK
    notes: set[str] = field(default_factory=set)
    constants: dict[str, dict[str, str]] = field(default_factory=dict)
    varying: set[str] = field(default_factory=set)

    def add(self, chunk: Sheet) -> None:
        self.columns = resolve_columns(chunk, self.codebook.settings, PLACE_COLUMNS)
        codes = pd.DataFrame({ours: self._codes(chunk, ours) for ours in PLACE_COLUMNS})
        for key, rows in codes.groupby(["task", "participant_id"]).indices.items():
            self.groups.add(key)
            self.shelf.add(key, (chunk.take(rows), codes[["session", "run"]].to_numpy()[rows]))

    def _codes(self, chunk: Sheet, ours: str) -> np.ndarray:
        vocabulary, entity = self.codebook.vocabularies[ours], _ENTITIES[ours]
        if ours in self.columns:
            return vocabulary.encode(self.codebook.translate(chunk, np.arange(len(chunk)), self.columns[ours][0], ours))
        named = [part for part in self.file_name.split("_") if part.startswith(f"{entity}-")]
        defaults = {"participant_id": "01", "task": self.codebook.settings.task or DEFAULT_TASK}
        return np.full(len(chunk), vocabulary[named[0] if named else defaults.get(ours, "1")])

    def source(self, last: Sheet) -> Source:
        if not self.groups:
            raise InputError(f"{last.name} is empty below its header ({listing(last.header)}). Add a row per trial.")
        # A column with no value at all is as good as absent.
        self.blank = [not self.codebook.vocabularies[ours].first_spellings for ours in ("session", "run")]
        for ours in compress(("session", "run"), self.blank):
            self.codebook.vocabularies[ours].encode(["1"])
        self.labels = {ours: self._file_labels(last, ours) for ours in PLACE_COLUMNS}
        settings = self.codebook.settings
        wanted = settings.task and entity_label("task", settings.task)
        tasks = self.labels["task"] or [DEFAULT_TASK]
        self.task = choose_task(tasks, settings.model_copy(update={"task": wanted}), last.name)
        chosen = self.labels["task"].index(self.task) if self.labels["task"] else -1
        for task, participant in sorted(self.groups):
            if task == chosen and participant >= 0:
                self.keys[f"sub-{self.labels['participant_id'][participant]}"] = task, participant
        strays = [key for key in self.groups if key[0] in (chosen, -1) and key not in self.keys.values()]
        for key in sorted(strays):
            for item in self.shelf.items_of(key):
                self.shelf.add((-2, -2), (*item, "task" if key[1] >= 0 else "participant_id"))
            self.keys[NOBODY] = -2, -2
        place_columns = tuple(last.header[indices[0]] for indices in self.columns.values())
        return Source(self.task, list(self.keys), self._runs, self._participants, place_columns, self.notes)

    def _file_labels(self, sheet: Sheet, ours: str) -> list[str]:
        given = [spellings[0] for spellings in self.codebook.vocabularies[ours].spellings()]
        labels = [entity_label(_ENTITIES[ours], label) for label in given]
        seen: dict[str, str] = {}
        for original, label in zip(given, labels, strict=True):
            if (other := seen.setdefault(label.casefold(), original)) != original:
                raise InputError(
                    f"{sheet.name}, column {sheet.header[self.columns[ours][0]]!r}: {other!r} and {original!r} would "
                    f"both be {bids_label(label)!r} in file names. Rename one, or map it in [values.{ours}]."
                )
        return labels

    def _runs(self, participant: str) -> list[RunRows]:
        items = self.shelf.items_of(self.keys[participant])
        if participant == NOBODY:
            return [RunRows(sheet, "", "", NOBODY, self.columns[ours][0]) for sheet, _, ours in items]
        sheet, codes = join_sheets(chunk for chunk, _ in items), np.concatenate([codes for _, codes in items])
        codes[:, self.blank] = 0
        self._look_at_other_columns(participant, sheet)
        runs = [
            RunRows(sheet.take(lacking), "", "", participant, self.columns[ours][0])
            for ours, lacking in (("session", codes[:, 0] < 0), ("run", (codes[:, 0] >= 0) & (codes[:, 1] < 0)))
            if lacking.any()
        ]
        sessions = self._present("session", codes[:, 0], sheet)
        for visit in order_sessions(list(sessions), self.codebook.settings, self.notes):
            within, session = codes[:, 0] == sessions[visit], self.labels["session"][sessions[visit]]
            present = self._present("run", codes[within, 1], sheet)
            for given in order_labels(present, "run", "Number the runs, or map them in [values.run].", self.notes):
                run = self.labels["run"][present[given]]
                stem = f"{participant}_ses-{session}_task-{self.task}_run-{run}"
                rows = sheet.take(within & (codes[:, 1] == present[given]))
                runs.append(RunRows(rows, session, run, f"{participant}/ses-{session}/beh/{stem}"))
        return runs

    def _present(self, ours: str, codes: np.ndarray, sheet: Sheet) -> dict[str, int]:
        """The codes by their labels as the table has them, in order of appearance."""
        given = self.codebook.vocabularies[ours].first_spellings
        present = {given[code]: code for code in pd.unique(codes[codes >= 0]).tolist()}
        if len({place_key(self.labels[ours][code]) for code in present.values()}) < len(present):
            raise InputError(
                f"{sheet.name}, column {sheet.header[self.columns[ours][0]]!r}: duplicate {ours} among "
                f"{listing(present)}. Write each number one way."
            )
        return present

    def _look_at_other_columns(self, participant: str, sheet: Sheet) -> None:
        """A column with one value per participant describes them; one that seems to name them must not be missed."""
        settings = self.codebook.settings
        used = {
            index
            for found in resolve_columns(sheet, settings, PLACE_COLUMNS + TRIAL_COLUMNS).values()
            for index in found
        }
        for index, name in enumerate(sheet.header):
            if index in used or not name or name in self.varying:
                continue
            values = {folded(cell): cell for cell in set(sheet.column(index)) if not is_missing(cell)}
            if len(values) <= 1:
                self.constants.setdefault(participant, {})[name] = min(values.values(), default="")
                continue
            for ours in ("participant_id", "session", "run"):
                if ours not in self.columns and ours not in settings.columns and likely_columns([name], ours):
                    remedy = f"Pass --column {ours}={name}, or --column {ours}=none if all rows belong together."
                    if ours == "participant_id" and len(values) < len(sheet):
                        raise InputError(f"{sheet.name} has no column {ours!r}, but {name!r} looks like one. {remedy}")
                    self.notes.add(f"The column {name!r} looks like the {ours}, but was not read as that. {remedy}")
            self.varying.add(name)

    def _participants(self) -> pd.DataFrame:
        cells = pd.DataFrame.from_dict(self.constants, orient="index").drop(columns=self.varying, errors="ignore")
        sheet = join_sheets(read_sheets(cells))
        return pd.DataFrame({name: typed_column(sheet, at) for at, name in enumerate(sheet.header)}, index=cells.index)
