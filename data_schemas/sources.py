"""What a BIDS dataset and a long table both provide: participants, and the rows of each one's runs."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

import pandas as pd
from natsort import natsort_keygen

from .cells import folded, listing
from .errors import InputError
from .naming import entity_label
from .runs import RunRows
from .settings import StudySettings

natural_key = lru_cache(maxsize=1024)(natsort_keygen(key=str.casefold))

_UNSORTABLE = re.compile(r"^-\d|^(?!\d{4}-\d).*\d[./-]\d")
_STAGES = ("base|pre|before|first|train", "mid|second", "post|after|third|test|last", "follow|retest")


@dataclass(frozen=True)
class Source:
    """A study's files. `runs_of` gives a participant's runs in the order in which they happened."""

    task: str
    participant_ids: list[str]
    runs_of: Callable[[str], list[RunRows]]
    participants: Callable[[], pd.DataFrame]
    place_columns: tuple[str, ...] = ()
    notes: set[str] = field(default_factory=set)


def place_key(label: str) -> str:
    """Sessions or runs labelled 1 and 01 are in the same place."""
    return str(int(label)) if label.isdecimal() else folded(label)


def choose_task(tasks: Collection[str], settings: StudySettings, origin: object) -> str:
    """The task that the settings name, or the only one."""
    wanted = settings.task and settings.task.removeprefix("task-")
    chosen = [task for task in tasks if wanted in (None, task)]
    chosen = chosen or [task for task in tasks if folded(task) == folded(wanted or "")]
    if len(chosen) != 1:
        problem = "several tasks" if chosen else f"no task {wanted!r}, only"
        raise InputError(f"{origin} holds {problem}: {listing(sorted(tasks))}. Choose one with --task.")
    return chosen[0]


def order_sessions(labels: Iterable[str], settings: StudySettings, notes: set[str]) -> list[str]:
    """Sessions without acquisition times: in the order that the settings give, or else in natural order."""
    if not settings.session_order:
        return order_labels(labels, "session", "Give the true order as session_order = [...] in study.toml.", notes)
    declared = declared_sessions(settings)
    keys = {label: place_key(entity_label("ses", label)) for label in labels}
    for label in keys:
        if keys[label] not in declared:
            raise InputError(f"session_order lacks the session {label!r}. List every session, from first to last.")
    return sorted(keys, key=lambda label: declared.index(keys[label]))


def declared_sessions(settings: StudySettings) -> list[str]:
    """The keys of the sessions in `session_order`."""
    return [place_key(entity_label("ses", label)) for label in settings.session_order]


def order_labels(labels: Iterable[str], what: str, remedy: str, notes: set[str]) -> list[str]:
    """Natural order (2 before 10), unless the words themselves deny it, as "post" before "pre" would.

    Natural order can be wrong for 25/01/2020, 1.25 or -1, so such labels must come in that order.
    """
    given = list(labels)
    ordered = sorted(given, key=natural_key)
    if ordered != given and any(map(_UNSORTABLE.search, given)):
        raise InputError(
            f"The {what}s {listing(given)} are not in natural order, and may be dates or decimals. {remedy}"
        )
    if len({re.sub(r"\d", "", label.casefold()) for label in ordered}) > 1:
        stages = [at for label in ordered for at, words in enumerate(_STAGES) if re.match(words, label.casefold())]
        if stages != sorted(stages):
            raise InputError(f"In natural order the {what}s would be {listing(ordered)}, which looks wrong. {remedy}")
        notes.add(f"Nothing gives the order of the {what}s, so it was taken as {listing(ordered)}. {remedy}")
    return ordered
