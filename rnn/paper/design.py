"""The paper's ensembles, at full size or reduced. Equal experiments are trained once, whichever figures use them."""

from dataclasses import dataclass
from math import ceil, comb
from typing import Any

from ..experiment import Experiment
from ..networks import PROTOCOLS

SHOWN_PROTOCOLS = ("scratch", "both-frozen", "both-tuned")
RANKS = (1, 2, 3, 4, 5, None)
_SNAPSHOTS = (0, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
# The transfer conditions that the checklist's gates compare; they always have every seed.
_GATED = {("classifier", name) for name in (*SHOWN_PROTOCOLS, "rec-frozen")} | {("autoencoder", "both-tuned")}


@dataclass(frozen=True)
class Design:
    """The sizes of a reproduction. The defaults are the paper's; `sweep_runs` caps the runs in a cell of a sweep."""

    seed: int = 0
    epoch_share: float = 1.0
    most_units: int = 256
    most_runs: int = 100
    datasets: int = 3
    side_seeds: int = 5
    sweep_runs: int | None = None
    sweep_units: tuple[int, ...] = (8, 16, 32, 64, 128, 256)
    sweep_lengths: tuple[int, ...] = (5, 6, 7, 8, 9, 10)
    sweep_classes: tuple[int, ...] = (2, 3, 4, 5, 6, 7)
    geometry_units: tuple[int, ...] = (16, 32, 64, 160)
    autoencoder_protocols: tuple[str, ...] = tuple(name for name in PROTOCOLS if name != "scratch")

    @classmethod
    def reduced_sweeps(cls, seed: int = 0) -> "Design":
        """The paper's settings, but for coarser sweeps and less of the transfer protocols that no gate needs."""
        grid = {"sweep_units": (8, 32, 128), "sweep_lengths": (5, 9), "sweep_classes": (2, 7)}
        return cls(seed, side_seeds=1, sweep_runs=10, autoencoder_protocols=("both-tuned",), **grid)  # type: ignore[arg-type]

    @classmethod
    def quick(cls, seed: int = 0) -> "Design":
        """Every figure from a few small networks, briefly trained."""
        return cls(seed, 0.06, 64, 6, 1, 1, 4, (8, 64), (5, 9), (2, 4), (16, 64))

    @property
    def is_quick(self) -> bool:
        return self.epoch_share < 1

    def label(self, sweep: bool = False, side: bool = False) -> str:
        """What was reduced in results that rest on a `sweep` or on `side` protocols; empty if nothing was."""
        if self.is_quick:
            return (
                f"reduced (--quick): {self.epoch_share:.0%} of the epochs, at most {self.most_units} units and "
                f"{self.most_runs} networks"
            )
        parts = [f"sweeps on a reduced grid, {self.sweep_runs} runs a cell"] if sweep and self.sweep_runs else []
        return "; ".join(
            parts + [f"reduced: {self.side_seeds} seed for ungated protocols"] * (side and self.side_seeds < 5)
        )

    def epoch(self, papers: int) -> int:
        """The epoch that stands for one of the paper's."""
        return ceil(papers * self.epoch_share)

    def learning(self, length: int, init: str = "lazy") -> Experiment:
        """Figure 1."""
        return self._experiment(41, 20, 5, hidden=128, length=length, classes=4, init=init)

    def tree(self, init: str = "lazy") -> Experiment:
        """Figures 2, 3 and S4: all seven classes of length 4, with no test set."""
        return self._experiment(101, 1, 100, train_fraction=1.0, init=init)

    def shuffled(self, experiment: Experiment) -> Experiment:
        """The null of an ensemble: classifiers of the same sequences under shuffled labels."""
        return experiment.but(shuffle_labels=True, seeds=min(20, experiment.seeds))

    def ranked(self, rank: int | None) -> Experiment:
        """Figure 4A. The full-rank networks keep snapshots, to show when their structure appears."""
        snapshots = () if rank else tuple(epoch for epoch in _SNAPSHOTS if epoch < self.epoch(101))
        return self._experiment(101, 1, 20, rank=rank, snapshots=snapshots)

    def rank_three(self) -> Experiment:
        """Figures 4B to 4D, and S4."""
        return self.ranked(3).but(train_fraction=1.0)

    def early_transfer(self, protocol: str) -> Experiment:
        """Figure 5C."""
        return self._predictor(25, 20, 5, protocol)

    def transfer_geometry(self, protocol: str, dataset: int) -> Experiment:
        """Figures 5D to 5G, which align networks and so need them to share their data."""
        return self._predictor(25, 1, 20, protocol).but(dataset=dataset, evaluate_every=25)

    def protocols(self) -> dict[tuple[str, str], Experiment]:
        """Figure S3, by source and protocol. Training from scratch has no source, and is listed once."""
        keys = [("classifier", name) for name in PROTOCOLS]
        keys += [("autoencoder", name) for name in self.autoencoder_protocols]
        return {
            (source, name): self._predictor(
                101, 20, 5 if (source, name) in _GATED else self.side_seeds, name, source
            ).but(evaluate_every=self.epoch(5))
            for source, name in keys
        }

    def cell(self, kind: str, units: int, length: int, classes: int, init: str = "lazy") -> Experiment:
        """One cell of a sweep; `kind` is "classifier", or a predictor's protocol."""
        combinations = min(comb(7, classes), self.sweep_runs or 20)
        seeds = 5 if self.sweep_runs is None else ceil(self.sweep_runs / combinations)
        if kind == "classifier":
            experiment = self._experiment(41, combinations, seeds, init=init)
        else:
            experiment = self._predictor(101, combinations, seeds, kind)
        every = 10 if kind == "classifier" else self.epoch(10)
        return experiment.but(hidden=units, length=length, classes=classes, evaluate_every=every)

    def sweep(self, kind: str) -> list[Experiment]:
        """Units by length at 4 classes, and units by classes at length 7."""
        shapes = [(length, 4) for length in self.sweep_lengths] + [(7, classes) for classes in self.sweep_classes]
        return [self.cell(kind, units, *shape) for units in self.sweep_units for shape in dict.fromkeys(shapes)]

    def geometry_sweep(self, init: str = "lazy") -> list[Experiment]:
        """Figure 3E."""
        return [self.cell("classifier", n, 7, c, init) for n in self.geometry_units for c in self.sweep_classes]

    def _predictor(
        self, epochs: int, combinations: int, seeds: int, name: str, source: str = "classifier"
    ) -> Experiment:
        source_epochs = None if name == "scratch" else self.epoch(41 if source == "classifier" else 101)
        transfer: dict[str, Any] = {"transfer": name, "source": source, "source_epochs": source_epochs}
        return self._experiment(epochs, combinations, seeds, model="predictor", length=9, classes=5, **transfer)

    def _experiment(self, epochs: int, combinations: int, seeds: int, hidden: int = 160, **settings: Any) -> Experiment:
        combinations = min(combinations, self.most_runs)
        return Experiment(
            hidden=min(hidden, self.most_units),
            epochs=self.epoch(epochs),
            combinations=combinations,
            seeds=min(seeds, self.most_runs // combinations),
            seed=self.seed,
            **settings,
        )
