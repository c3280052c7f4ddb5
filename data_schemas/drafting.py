"""A first study.toml from the columns that a dataset shows, with every guess marked as one."""

from collections import Counter, defaultdict
from pathlib import Path

import pandas as pd
import tomli_w

from .bids import events_files
from .cells import NUMBER, clean, column_key, folded, is_missing, listing
from .columns import likely_columns
from .feedback import FEEDBACK_WORDS
from .refusals import CORRECTNESS_WORDS, MOST_ACTIONS
from .settings import StudySettings
from .sheets import read_sheets

SAMPLED_FILES = 12
_GUESS = "  # A guess from the name: check it."


def draft_settings(data: Path | str | pd.DataFrame, settings: StudySettings) -> str:
    """TOML with the given settings, guesses for the columns still unnamed, and a list of the columns seen."""
    tasks, seen = _sample(data, settings)
    given = settings.model_dump(exclude_defaults=True)
    columns, values = given.pop("columns", {}), given.pop("values", {})
    tables = {key: given.pop(key) for key in list(given) if isinstance(given[key], dict)}
    lines = [
        "# A draft of study.toml: save it with --draft FILE, and use it with --config FILE.",
        "# Columns seen:",
        *(f"#   {name!r}: {_describe(counts)}" for name, counts in seen.items()),
        "",
    ]
    if len(tasks) > 1 and not settings.task:
        lines.append(f"{_pair('task', tasks[0])}  # Choose among {listing(tasks)}. The columns above are this one's.")
    lines += [tomli_w.dumps(given), "[columns]", *(_pair(*item) for item in columns.items())]
    places = () if tasks else ("participant_id", "session", "run")
    for ours in (*places, "stimulus", "response", "feedback", "response_time"):
        if ours not in columns and not (ours == "feedback" and settings.feedback_if_equal):
            lines += _column_lines(ours, seen, columns)
    if "feedback" not in values and settings.feedback_above is None and not (settings.extract or settings.trial_rows):
        lines += _feedback_lines(seen.get(columns.get("feedback"), Counter()))
    lines += ["", tomli_w.dumps(tables | ({"values": values} if values else {}))]
    if "trial_type" in seen and "response" not in columns:
        lines += ["# If a trial spans several rows:", "# [trial_rows]", '# marker = "trial_type"']
        lines += ['# start = "stimulus*"', '# take = { response = "response*", feedback = "feedback*" }']
    return "\n".join(lines).replace("\n\n\n", "\n\n").strip() + "\n"


def _sample(data: Path | str | pd.DataFrame, settings: StudySettings) -> tuple[list[str], dict[str, Counter[str]]]:
    tasks: list[str] = []
    tables = [data if isinstance(data, pd.DataFrame) else Path(data)]
    if isinstance(root := tables[0], Path) and root.is_dir():
        files = events_files(root, settings)
        tasks = sorted({file.task for file in files})
        task = next((task for task in tasks if folded(task) == folded(settings.task or "")), tasks[0])
        paths = [root / file.relative for file in files if file.task == task]
        tables = list(paths[:: max(len(paths) // SAMPLED_FILES, 1)])
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for table in tables:
        sheet = next(read_sheets(table, settings))
        for index, name in enumerate(sheet.header):
            if name:
                seen[name].update(clean(cell) for cell in sheet.column(index) if not is_missing(cell))
    return tasks, dict(seen)


def _describe(counts: Counter[str]) -> str:
    if len(counts) > 8 and all(NUMBER.fullmatch(value) for value in counts):
        numbers = [float(value.replace(",", ".").replace("−", "-")) for value in counts]
        return f"{len(counts)} numbers from {min(numbers):g} to {max(numbers):g}"
    return listing((value for value, _ in counts.most_common()), 16) or "no values"


def _column_lines(ours: str, seen: dict[str, Counter[str]], columns: dict) -> list[str]:
    """Lines for one of our columns. `columns` gains the source column that they settle on."""
    candidates = [name for name, counts in seen.items() if counts and column_key(name) == ours]
    candidates += [name for name in likely_columns(seen, ours) if seen[name] and name not in candidates]
    if ours == "response":
        plausible = [name for name in candidates if 2 <= len(seen[name]) <= MOST_ACTIONS]
        candidates = [name for name in plausible if not CORRECTNESS_WORDS.intersection(map(folded, seen[name]))]
    if not candidates:
        remark = {"stimulus": "Leave it out if the task has one state.", "response": "Needed.", "feedback": "Needed."}
        return [f'# {ours} = "?"  # {remark[ours]}'] if ours in remark else []
    best, *others = candidates
    columns[ours] = best
    certain = column_key(best) == ours and not others
    return [_pair(ours, best) + ("" if certain else _GUESS), *(f"# {_pair(ours, name)}" for name in others)]


def _feedback_lines(counts: Counter[str]) -> list[str]:
    words = set(map(folded, counts))
    if words <= FEEDBACK_WORDS.keys() and not {"0", "-1"} <= words:
        return []
    if len(counts) > 8:
        return ["# That column has many values. For amounts, put feedback_above = 0 at the top of this file."]
    return ["", '[values.feedback]  # Map each to 1, 0 or "n/a".', *(f"# {_pair(value, '?')}" for value in counts)]


def _pair(key: str, value: object) -> str:
    return " ".join(line.strip() for line in tomli_w.dumps({key: value}).strip().split("\n"))
