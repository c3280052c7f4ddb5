"""What each participant did, and what about it looks wrong."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .hashing import fingerprint
from .study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_TRIALS = 20
# z scores: one-sided 5%, and a level that a few hundred innocent participants rarely reach.
SOME_EVIDENCE, STRONG_EVIDENCE = 1.64, 3.5

WARNINGS = {
    "no-response": "No trial was answered.",
    "many-missed": "Over a fifth of the trials were missed.",
    "one-key": "One-key responding: a single response or position makes up over 90% of the choices.",
    "chance": "Chance-level responding: positive feedback is no more common than by guessing, and changes no choice.",
    "inverted": "Feedback looks inverted: it is negative more often than by guessing, or makes the choice less likely "
    "when positive. Check its coding.",
    "constant-feedback": "Feedback is absent or never varies. Check the column mapped to it.",
    "same-stimuli": "The same stimuli appear in every session, though models start each afresh. If learning goes on "
    "across sessions, make them one task instance with the setting `instance`.",
    "overlap": "Overlapping onsets: a trial begins before the last one has ended.",
    "early-feedback": "feedback_onset precedes onset. Both must count from the start of the run.",
    "milliseconds": "Times look like milliseconds or samples, not seconds. Set time_unit.",
    "few-trials": "Fewer than 80% of the trials that most participants have.",
    "copy": "The same trials as another participant.",
}


Columns = Mapping[str, np.ndarray]


def screen_study(study: Study) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row per participant of what was read, and a row per warning (`participant_id`, `warning`, `message`)."""
    rows, warnings, contents = [], [], defaultdict(list)
    for participant_id in study.participant_ids:
        trials = _as_numbers(study.trials_of(participant_id), study.actions)
        answered = {name: column[trials["response"] >= 0] for name, column in trials.items()}
        stimuli = [
            frozenset(trials["stimulus"][trials["instance"] == at].tolist()) for at in np.unique(trials["instance"])
        ]
        row = _summary(trials, answered, stimuli)
        rows.append({"participant_id": participant_id, **row})
        found = [*_doubt_choices(answered, row), *_doubt_times(trials)]
        if len(stimuli) > 1 and len(set(stimuli)) == 1 and len(stimuli[0]) > 1:
            found.append("same-stimuli")
        warnings += [(participant_id, warning) for warning in found]
        if row["answered"] >= FEWEST_TRIALS:
            content = fingerprint([trials[name] for name in ("stimulus", "response", "feedback", "onset")])
            contents[content].append(participant_id)
    summary = pd.DataFrame(rows)
    left_out = study.left_out.groupby("participant_id")["rows"].sum()
    summary["left_out"] = left_out.reindex(summary["participant_id"], fill_value=0).to_numpy(int)
    short = summary["participant_id"][summary["trials"] < 0.8 * summary["trials"].median()]
    warnings += [(participant_id, "few-trials") for participant_id in short]
    warnings += [(participant_id, "copy") for twins in contents.values() if len(twins) > 1 for participant_id in twins]
    table = pd.DataFrame(warnings, columns=["participant_id", "warning"])
    return summary, table.assign(message=table["warning"].map(WARNINGS))


def _as_numbers(trials: pd.DataFrame, actions: tuple[str, ...]) -> Columns:
    """Labels as codes. `situation` is what a choice is between, and `position` where the chosen option stood."""
    numbers = ("instance", "feedback", "onset", "duration", "feedback_onset", "response_time")
    columns = {name: trials[name].to_numpy() if name in trials else np.full(len(trials), np.nan) for name in numbers}
    columns |= {name: pd.factorize(np.asarray(trials[name]))[0] for name in ("source", "stimulus", "response")}
    columns["situation"] = columns["instance"] * len(trials) + columns["stimulus"]
    columns["offered"], columns["position"] = np.full(len(trials), len(actions)), columns["response"]
    if "options" in trials:
        offers = [offer.split("|") for offer in trials["options"].fillna("")]
        sets, distinct = pd.factorize(np.array([frozenset(offer) for offer in offers]))
        columns["situation"] = columns["situation"] * len(distinct) + sets
        columns["offered"] = np.array([len(offer) for offer in offers])
        # Only if the same options appear in several orders does the order say where they stood.
        if trials["options"].nunique(dropna=False) > len(distinct):
            chosen = zip(offers, trials["response"], strict=True)
            columns["position"] = np.array([offer.index(label) if label in offer else -1 for offer, label in chosen])
    return columns


def _summary(trials: Columns, answered: Columns, stimuli: list[frozenset]) -> dict[str, float]:
    size, shown = len(answered["response"]), np.isfinite(answered["feedback"])
    return {
        "sessions": len(stimuli),
        "runs": trials["source"].max() + 1,
        "trials": len(trials["response"]),
        "answered": size,
        "missed": len(trials["response"]) - size,
        "stimuli": max(map(len, stimuli)),
        "positive": answered["feedback"][shown].mean() if shown.any() else math.nan,
        "chance": np.mean(1 / answered["offered"]) if size else math.nan,
    }


def _doubt_choices(answered: Columns, summary: dict[str, float]) -> Iterator[str]:
    if not summary["answered"]:
        yield "no-response"
    elif summary["missed"] > 0.2 * summary["trials"]:
        yield "many-missed"
    if summary["answered"] < FEWEST_TRIALS:
        return
    if max(np.bincount(answered[name]).max() for name in ("response", "position")) > 0.9 * summary["answered"]:
        yield "one-key"
    if not 0 < summary["positive"] < 1:
        yield "constant-feedback"
        return
    chance, shown = summary["chance"], np.isfinite(answered["feedback"]).sum()
    above_chance = (summary["positive"] - chance) / math.sqrt(max(chance * (1 - chance), 1e-9) / shown)
    # The reward rate alone would misjudge a lean bandit, and staying alone a learner who infers reversals.
    follows_feedback = _win_stay_z(answered)
    if follows_feedback < -STRONG_EVIDENCE or (above_chance < -STRONG_EVIDENCE and follows_feedback < SOME_EVIDENCE):
        yield "inverted"
    elif max(above_chance, follows_feedback) < SOME_EVIDENCE:
        yield "chance"


def _win_stay_z(answered: Columns) -> float:
    """How much more a choice is repeated after positive than after negative feedback, when its situation recurs."""
    order = np.argsort(answered["situation"], kind="stable")
    situation, response, feedback = (answered[name][order] for name in ("situation", "response", "feedback"))
    pairs = (np.diff(situation) == 0) & np.isfinite(feedback[:-1])
    stayed, told = (np.diff(response) == 0)[pairs], feedback[:-1][pairs]
    if not pairs.any() or stayed.min() == stayed.max() or told.min() == told.max():
        return 0.0
    return np.corrcoef(stayed, told)[0, 1] * math.sqrt(len(told))


def _doubt_times(trials: Columns) -> Iterator[str]:
    gaps = np.where(np.diff(trials["source"]) == 0, np.diff(trials["onset"]), np.nan)
    to_feedback = trials["feedback_onset"] - trials["onset"]
    if (np.fmax(trials["duration"], to_feedback)[:-1] > gaps + 0.01).any():
        yield "overlap"
    if (to_feedback < 0).any():
        yield "early-feedback"
    if any((times > 100).sum() > (times <= 100).sum() for times in (gaps, trials["response_time"])):
        yield "milliseconds"


def plot_screening(summary: pd.DataFrame, warnings: pd.DataFrame) -> "Figure":
    """Each participant's share of positive feedback against their share of missed trials."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5, 4), layout="constrained")
    axes = figure.subplots()
    missed, warned = summary["missed"] / summary["trials"], summary["participant_id"].isin(warnings["participant_id"])
    axes.axhline(summary["chance"].mean(), color="0.6", linestyle="--", label="guessing")
    axes.scatter(missed[~warned], summary["positive"][~warned], s=18, label="no warning")
    axes.scatter(missed[warned], summary["positive"][warned], s=24, marker="x", color="C3", label="warning")
    axes.set(xlabel="Share of trials missed", ylabel="Share of positive feedback", ylim=(0, 1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure
