"""What the participants read so far add up to: the task's actions, its sessions, and in the end a Study."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from .cells import clean, listing
from .columns import likely_columns
from .errors import InputError
from .feedback import TWO_NEGATIVE_CODES
from .instances import number_instances, split_instances
from .long_table import NOBODY
from .refusals import check_actions, check_participant, stray_responses
from .runs import Run, RunReader
from .settings import LABEL_COLUMNS, NO_COLUMN
from .shelf import Shelf
from .sources import Source, natural_key
from .study import LEFT_OUT_COLUMNS, Study, describe_participants
from .trial_table import Coded, TrialTables


@dataclass
class Tally:
    """Reads participants one by one, and keeps of each only what the whole study needs."""

    source: Source
    reader: RunReader
    shelf: Shelf = field(default_factory=Shelf)
    kept: list[str] = field(default_factory=list)
    instances: dict[str, list[str]] = field(default_factory=dict)
    offered: set[int] = field(default_factory=set)
    taken: Counter[int] = field(default_factory=Counter)
    rewarded: set[int] = field(default_factory=set)
    right: set[int] = field(default_factory=set)
    rewards: list[float] = field(default_factory=list)
    filled: dict[str, None] = field(default_factory=dict)
    left_out: list[tuple] = field(default_factory=list)
    reasons: Counter[str] = field(default_factory=Counter)
    first: Run | None = None

    def add(self, participant: str, keep: bool) -> None:
        """Read a participant. Unless `keep`, they count only towards the task's actions and sessions."""
        runs, settings = [], self.reader.codebook.settings
        for place in self.source.runs_of(participant):
            reasons: Counter[str] = Counter()
            if run := self.reader.read(place, reasons):
                self._require_same_columns(run)
                runs.append(run)
            self.reasons.update(reasons)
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
                lacking, having = (self.first, run) if ours in run.values else (run, self.first)
                raise InputError(
                    f"{lacking.place.sheet.name}, from row {lacking.place.sheet.rows[0]}: column {ours!r} is absent "
                    f"or blank, but {having.place.source} has it. Fill it in, or leave this run out."
                )

    def _count_task(self, values: Mapping[str, np.ndarray]) -> None:
        self.taken.update(values["response"][values["response"] >= 0].tolist())
        self.rewarded.update(values["response"][values["feedback"] == 1].tolist())
        if "correct_response" in values:
            self.right.update(values["correct_response"].tolist())
        if "options" in values:
            offers = self.reader.codebook.vocabularies["options"].first_spellings
            codes = np.unique(values["options"][values["options"] >= 0])
            self.offered.update(int(action) for code in codes for action in offers[code].split("|"))
        if "reward" in values:
            seen = values["reward"][(values["response"] >= 0) & ~np.isnan(values["reward"])]
            self.rewards += [float(seen.min()), float(seen.max())] if seen.size else []

    def study(self, root: Path | None, faults: dict[str, str]) -> Study:
        """The study of the participants kept."""
        codebook, ids = self.reader.codebook, tuple(self.kept)
        settings = codebook.settings
        labels = {ours: self._labels(ours) for ours in LABEL_COLUMNS}
        offers = ["|".join(labels["response"][int(code)] for code in offer.split("|")) for offer in labels["options"]]
        actions = self._actions(labels["response"])
        columns = [name for name in self.filled if name not in self.reader.text_columns]
        numbers = number_instances(self.instances, settings)
        tables = TrialTables(self.shelf, labels | {"options": offers}, numbers, columns)
        stimuli = settings.stimuli and tuple(map(clean, settings.stimuli))
        resolved = {"task": settings.task or self.source.task or None, "stimuli": stimuli}
        left_out = pd.DataFrame(self.left_out, columns=LEFT_OUT_COLUMNS).astype({"rows": "Int64"})
        participants = describe_participants(self.source.participants(), ids)
        settings, outcomes, notes = settings.model_copy(update=resolved), self._outcome_range(), self._notes()
        return Study(ids, actions, settings, outcomes, participants, tables, root, left_out, notes, faults)

    def _actions(self, labels: list[str]) -> tuple[str, ...]:
        declared = self.reader.codebook.settings.actions
        found = sorted((labels[code] for code in self.offered.union(self.taken)), key=natural_key)
        actions = tuple(map(clean, declared or found))
        check_actions(actions, [labels[code] for code in self.offered])
        if strays := sorted({labels[code] for code in self.right - {-1}} - set(actions)):
            raise InputError(
                f"The column 'correct_response' holds {listing(strays)}, but the actions are {listing(actions)}. "
                "Recode it under [values.correct_response], declare `actions`, "
                "or ignore it with --column correct_response=none."
            )
        if not (declared or self.offered) and len(actions) > 2 and self.taken.total() >= 50:
            uses = {labels[code]: count for code, count in self.taken.items()}
            rewarded = {labels[code] for code in self.rewarded - {-1}}
            self.reader.notes.update(stray_responses(uses, rewarded))
        return actions

    def _labels(self, ours: str) -> list[str]:
        settings = self.reader.codebook.settings
        declared = settings.stimuli if ours == "stimulus" else settings.actions
        spellings = self.reader.codebook.vocabularies[ours].spellings(declared or ())
        if merged := [" = ".join(each) for each in spellings if len(each) > 1 and ours != "correct_response"]:
            self.reader.notes.add(
                f"Labels of {ours} that differ only in case or trailing zeros were read as one: {listing(merged, 4)}. "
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
        if not {"stimulus", "options"} & self.filled.keys() and settings.columns.get("stimulus") != NO_COLUMN:
            example = next(iter(likely_columns(header, "stimulus")), "THEIRS")
            notes.add(
                "No column gives a stimulus, so the task was read as having one state, like a bandit. "
                f"Name one with --column stimulus={example}, or confirm this with --column stimulus=none."
            )
        if "feedback" not in columns and not settings.feedback_if_equal and settings.feedback_above is None:
            notes.add(
                "There is no feedback column, so a reward above 0 counts as positive. feedback_above changes that."
            )
        if len(self.reader.negative_codes) > 1:
            notes.add(
                f"Some runs have 0 as feedback and others -1, and both were read as negative. {TWO_NEGATIVE_CODES}"
            )
        for name in settings.drop:
            if not self.reasons[f"filtered by drop.{name}"]:
                notes.add(f"The filter drop.{name} matched no trial. Check its values.")
        return tuple(sorted(notes))
