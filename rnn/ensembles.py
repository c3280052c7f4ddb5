"""Trained ensembles, and the training of many of them on all cores or a cluster."""

import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import ceil

import numpy as np
import pandas as pd

from data_schemas import Failure, InputError, Output, run_tasks

from .cost import NEEDS_TORCH, group_size, worth_compiling
from .experiment import Experiment
from .groups import Group, evaluated_epochs, train_group
from .networks import Networks
from .sequences import Sequences

MEASURES = ("loss", "accuracy", "continuation_loss", "letter_accuracy")
SETS = ("train", "test")


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The networks of an experiment after training. Network k saw `experiment.data(combination[k])`."""

    experiment: Experiment
    groups: tuple[Group, ...]

    def __len__(self) -> int:
        return len(self.experiment)

    def __repr__(self) -> str:
        experiment = self.experiment
        means = {part: self.score("accuracy", part)[:, -1].mean() for part in SETS}
        scores = ", ".join(f"{part} {mean:.3f}" for part, mean in means.items() if not np.isnan(mean))
        return (
            f"{len(self)} {experiment.model}{'s' * (len(self) > 1)} of {experiment.hidden} units after "
            f"{experiment.epochs} epochs; mean accuracy: {scores}"
        )

    @property
    def epochs(self) -> list[int]:
        """The epochs at which the networks were scored."""
        return evaluated_epochs(self.experiment)

    @property
    def combination(self) -> np.ndarray:
        return np.arange(len(self)) // self.experiment.seeds

    @property
    def notes(self) -> list[str]:
        """What the user should know of how training ran."""
        return sorted({group.note for group in self.groups} - {""})

    def score(self, measure: str = "accuracy", part: str = "test") -> np.ndarray:
        """One of `MEASURES` on the "train" or "test" set, (network, epoch)."""
        return np.concatenate([group.scores[:, :, SETS.index(part), MEASURES.index(measure)] for group in self.groups])

    def column(self, epoch: int) -> int:
        """Where an epoch lies along the last axis of `score`."""
        if epoch not in self.epochs:
            raise InputError(f"The networks were not scored at epoch {epoch}, only at {self.epochs}.")
        return self.epochs.index(epoch)

    def curves(self) -> pd.DataFrame:
        """Every score, with a row for each network, epoch and set."""
        index = pd.MultiIndex.from_product([range(len(self)), self.epochs, SETS], names=["network", "epoch", "set"])
        scores = np.concatenate([group.scores for group in self.groups]).reshape(-1, len(MEASURES))
        frame = pd.DataFrame(scores, index=index, columns=list(MEASURES)).dropna(how="all").reset_index()
        frame.insert(1, "combination", frame["network"] // self.experiment.seeds)
        return frame

    def matching(self, smaller: Experiment, members: Iterable[int]) -> list[int]:
        """The networks here that have the combination and the seed of `members` of an experiment with fewer seeds."""
        return [k // smaller.seeds * self.experiment.seeds + k % smaller.seeds for k in members]

    def networks(self, members: Iterable[int] | None = None, epoch: float | None = None) -> Networks:
        """The weights of some networks or of all, in ensemble order, at the end or at one of the snapshots."""
        chosen = set(range(len(self)) if members is None else members)
        return Networks.join(
            group.networks(self._prefix(epoch))[rows]
            for group in self.groups
            if (rows := [row for row, k in enumerate(group.members) if k in chosen])
        )

    def with_data(self) -> Iterator[tuple[Networks, Sequences]]:
        """Each final network in turn, with its sequences."""
        data = lru_cache(1)(self.experiment.data)
        for group in self.groups:
            for k, network in zip(group.members, group.networks("final/"), strict=True):
                yield network, data(k // self.experiment.seeds)

    def write_networks(self, out: Output, relative: str, epoch: float | None = None) -> None:
        """Write all weights as one .npz, a group at a time. Low-rank networks have W_h beside A and B."""
        if out.path is None:
            return
        prefix = self._prefix(epoch)
        with out.writing(relative) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            for name in dict.fromkeys([*self.groups[0].networks(prefix).weights, "W_h"]):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    for group in self.groups:
                        networks = group.networks(prefix)
                        weight = (networks.recurrent if name == "W_h" else networks.weights[name]).astype("<f4")
                        if group is self.groups[0]:
                            header = {"descr": "<f4", "fortran_order": False, "shape": (len(self), *weight.shape[1:])}
                            np.lib.format.write_array_header_1_0(member, header)
                        member.write(weight.tobytes())

    def _prefix(self, epoch: float | None) -> str:
        snapshots = self.experiment.snapshots
        if epoch is None or epoch == self.experiment.epochs:
            return "final/"
        if epoch not in snapshots:
            raise InputError(f"There is no snapshot at epoch {epoch:g}. Add it to the experiment's snapshots.")
        return f"snapshot-{snapshots.index(epoch)}/"


def train_ensemble(
    experiment: Experiment, out: Output | None = None, *, jobs: int = 1, device: str = "cpu"
) -> Ensemble:
    """Train one experiment, after its source if it has one. With `out`, stored work is reused and resumed."""
    result = train_ensembles([experiment], out, jobs=jobs, device=device, halve=True)[experiment]
    if isinstance(result, Failure):
        raise InputError(result.message)
    return result


def train_ensembles(
    experiments: Iterable[Experiment],
    out: Output | None = None,
    *,
    jobs: int = 1,
    device: str = "cpu",
    halve: bool = False,
) -> dict[Experiment, Ensemble | Failure]:
    """Train each distinct experiment once, sources included. One that fails spares the others.

    `halve` splits a lone, large group in two, so that a second core has work.
    """
    wanted = dict.fromkeys(experiments)
    sources = _sources(wanted)
    first = dict.fromkeys(sources.get(experiment, experiment) for experiment in wanted)
    results: dict[Experiment, Ensemble | Failure] = {}

    def tasks(plan: dict[Experiment, tuple[list[range], bool]]) -> Iterator[tuple[Experiment, tuple]]:
        for experiment, (groups, compiled) in plan.items():
            source = results[sources[experiment]] if experiment in sources else None
            for members in groups:
                weights = (
                    source.networks(source.matching(experiment, members)) if isinstance(source, Ensemble) else None
                )
                yield experiment, (experiment, members, weights, out or Output(), device, compiled)

    for wave, description in ((first, "Training"), (wanted, "Training after transfer")):
        for experiment, source in sources.items():
            if isinstance(results.get(source), Failure):
                results[experiment] = results[source]
        plan = {experiment: _plan(experiment, device, halve) for experiment in wave if experiment not in results}
        if not plan:
            continue
        trained: dict[Experiment, list[Group]] = {experiment: [] for experiment in plan}
        total = sum(len(groups) for groups, _ in plan.values())
        workers = jobs if device == "cpu" else 1
        for experiment, group in run_tasks(
            train_group, tasks(plan), jobs=workers, description=description, total=total
        ):
            if not isinstance(group, Failure):
                trained[experiment].append(group)
            elif group.message == NEEDS_TORCH or group.message.startswith("PyTorch cannot use"):
                raise InputError(group.message)
            else:
                results[experiment] = group
        results = {experiment: Ensemble(experiment, tuple(groups)) for experiment, groups in trained.items()} | results
    return results


def _sources(experiments: Iterable[Experiment]) -> dict[Experiment, Experiment]:
    """The source of each transfer. Of sources that differ only in their number of seeds, the largest serves all."""
    own = {experiment: source for experiment in experiments if (source := experiment.pretraining) is not None}
    largest = {source.but(seeds=1): source for source in sorted(own.values(), key=len)}
    return {experiment: largest[source.but(seeds=1)] for experiment, source in own.items()}


def _plan(experiment: Experiment, device: str, halve: bool) -> tuple[list[range], bool]:
    """The groups of an experiment, and whether to compile their step."""
    count, weights, data = len(experiment), experiment.weight_count, experiment.data()
    size = group_size(count, weights, device)
    if halve and size == count and count * weights > 200_000:
        size = ceil(count / 2)
    # A group also holds its snapshots, and the inputs of each of its combinations.
    held = weights * len(experiment.snapshots) + data.letters.size * len(data.alphabet) // experiment.seeds
    size = max(1, min(size, 50_000_000 // max(held, 1)))
    compiled = worth_compiling(count, weights, experiment.steps, experiment.epochs * int(data.in_training.sum()))
    return [range(start, min(start + size, count)) for start in range(0, count, size)], compiled
