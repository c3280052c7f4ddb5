"""What each participant did, and what about it looks wrong."""

import math
from collections import defaultdict
from collections.abc import Iterator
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


def screen_study(study: Study) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row per participant of what was read, and a row per warning (`participant_id`, `warning`, `message`)."""
    rows, warnings, contents = [], [], defaultdict(list)
    for participant_id in study.participant_ids:
        trials = study.trials_of(participant_id)
        row = _summary(trials, len(study.actions))
        rows.append({"participant_id": participant_id, **row})
        found = (*_doubt_choices(trials, row), *_doubt_design(trials), *_doubt_times(trials))
        warnings += [(participant_id, warning) for warning in found]
        if row["answered"] >= FEWEST_TRIALS:
            contents[fingerprint(trials.filter(["stimulus", "response", "feedback", "onset"]))].append(participant_id)
    summary = pd.DataFrame(rows)
    left_out = study.left_out.groupby("participant_id")["rows"].sum()
    summary["left_out"] = left_out.reindex(summary["participant_id"], fill_value=0).to_numpy(int)
    short = summary["participant_id"][summary["trials"] < 0.8 * summary["trials"].median()]
    warnings += [(participant_id, "few-trials") for participant_id in short]
    warnings += [(participant_id, "copy") for twins in contents.values() if len(twins) > 1 for participant_id in twins]
    table = pd.DataFrame(warnings, columns=["participant_id", "warning"])
    return summary, table.assign(message=table["warning"].map(WARNINGS))


def _summary(trials: pd.DataFrame, n_actions: int) -> dict[str, float]:
    answered = trials.dropna(subset="response")
    offered = answered["options"].map(lambda offer: offer.count("|") + 1) if "options" in trials else n_actions
    return {
        "sessions": trials["instance"].nunique(),
        "runs": trials["source"].nunique(),
        "trials": len(trials),
        "answered": len(answered),
        "missed": len(trials) - len(answered),
        "stimuli": trials.groupby("instance")["stimulus"].nunique().max(),
        "positive": answered["feedback"].mean(),
        "chance": np.mean(1 / offered) if len(answered) else math.nan,
    }


def _doubt_choices(trials: pd.DataFrame, summary: dict[str, float]) -> Iterator[str]:
    answered = trials.dropna(subset="response")
    if answered.empty:
        yield "no-response"
    elif summary["missed"] > 0.2 * len(trials):
        yield "many-missed"
    if len(answered) < FEWEST_TRIALS:
        return
    keys = [answered["response"]]
    if "options" in answered:
        offers = zip(answered["options"], answered["response"], strict=True)
        if answered["options"].nunique() > answered["options"].map(_unordered).nunique():
            keys.append(pd.Series([offer.split("|").index(response) for offer, response in offers]))
    if any(key.value_counts(normalize=True).iloc[0] > 0.9 for key in keys):
        yield "one-key"
    if answered["feedback"].nunique() < 2:
        yield "constant-feedback"
        return
    chance, shown = summary["chance"], answered["feedback"].count()
    above_chance = (summary["positive"] - chance) / math.sqrt(max(chance * (1 - chance), 1e-9) / shown)
    # The reward rate alone would misjudge a lean bandit, and staying alone a learner who infers reversals.
    follows_feedback = _win_stay_z(answered)
    if follows_feedback < -STRONG_EVIDENCE or (above_chance < -STRONG_EVIDENCE and follows_feedback < SOME_EVIDENCE):
        yield "inverted"
    elif max(above_chance, follows_feedback) < SOME_EVIDENCE:
        yield "chance"


def _win_stay_z(answered: pd.DataFrame) -> float:
    """How much more a choice is repeated after positive than after negative feedback, when its situation recurs."""
    situation = [answered["instance"], answered["stimulus"]]
    if "options" in answered:
        situation.append(answered["options"].map(_unordered))
    last = answered.groupby(situation)[["response", "feedback"]].shift().dropna()
    stayed = (answered["response"][last.index] == last["response"]).astype(float)
    if stayed.nunique() < 2 or last["feedback"].nunique() < 2:
        return 0.0
    return stayed.corr(last["feedback"]) * math.sqrt(len(last))


def _unordered(offer: str) -> str:
    return "|".join(sorted(offer.split("|")))


def _doubt_design(trials: pd.DataFrame) -> Iterator[str]:
    sets = [frozenset(stimuli) for _, stimuli in trials.groupby("instance")["stimulus"]]
    if len(sets) > 1 and len(set(sets)) == 1 and len(sets[0]) > 1:
        yield "same-stimuli"


def _doubt_times(trials: pd.DataFrame) -> Iterator[str]:
    times = trials.reindex(columns=["onset", "duration", "feedback_onset", "response_time"])
    gaps = times["onset"].groupby(trials["source"]).shift(-1) - times["onset"]
    to_feedback = times["feedback_onset"] - times["onset"]
    if (np.fmax(times["duration"], to_feedback) > gaps + 0.01).any():
        yield "overlap"
    if (to_feedback < 0).any():
        yield "early-feedback"
    if any(values.notna().any() and values.median() > 100 for values in (gaps, times["response_time"])):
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
