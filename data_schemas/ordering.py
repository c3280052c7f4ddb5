"""The order of a run's trials, by onset or trial number, with no trial counted twice."""

import numpy as np

from .fields import Fields

_RESTART = "If several runs share this table, name their column with --column run=THEIRS."


def trial_order(fields: Fields, values: dict[str, np.ndarray], notes: set[str]) -> np.ndarray | None:
    """The indices that put the trials in order, or None if they are in order."""
    for ours in ("onset", "trial"):
        if ours in values and len(known := np.isfinite(values[ours]).nonzero()[0]):
            break
    else:
        return None
    keys = values[ours]
    steps = keys[known[1:]] - keys[known[:-1]]
    if (steps > 0).all():
        return None
    if ours == "trial" and _counts_within_blocks(fields, keys):
        if "instance" not in values:
            notes.add(
                "The trial number restarts within a run, and rows were read in the order of the file. If each block is "
                "a run or a new task instance, name its column with --column run=THEIRS or --column instance=THEIRS."
            )
        return None
    order = known[np.argsort(keys[known], kind="stable")]
    gaps = np.diff(keys[order])
    if (gaps == 0).any():
        earlier, later = order[np.flatnonzero(gaps == 0)[0] :][:2]
        raise fields.fault(
            later,
            ours,
            f"duplicate trial: row {fields.row(earlier, ours)} has the same {ours}, "
            f"{keys[later]:g}. Remove one. {_RESTART} If the column means nothing, pass --column {ours}=none.",
        )
    if len(known) < len(keys):
        problem = f"no {ours}, in a run whose rows are out of order. Fill it in, or sort the rows."
        raise fields.fault(int(np.flatnonzero(np.isnan(keys))[0]), ours, problem)
    # Sorting would shuffle runs into each other, and bring trials far closer than any two that follow in the file.
    if ours == "onset" and (steps < 0).mean() < 0.1 and gaps.min() < 0.25 * steps[steps > 0].min():
        raise fields.fault(int(np.flatnonzero(steps < 0)[0]) + 1, ours, f"the clock starts again here. {_RESTART}")
    notes.add(f"Some rows were out of order, and were sorted by {ours}.")
    return order


def _counts_within_blocks(fields: Fields, numbers: np.ndarray) -> bool:
    steps = np.diff(numbers)
    restarts = np.flatnonzero(steps <= 0) + 1
    blocks = np.split(fields.sheet.cells[fields.layout.first], restarts)
    distinct = {tuple(block.ravel()) for block in blocks}
    return bool((numbers[restarts] == numbers[0]).all() and min(map(len, blocks)) > 1 and len(distinct) == len(blocks))
