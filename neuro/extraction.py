"""The voxels of all ROIs from all of a participant's runs, with each run decompressed once."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from data_schemas import InputError
from neuro.acquisition import Acquisition
from neuro.freesurfer import Segmentation
from neuro.images import Grid, Volume, file_identity, read_volume, read_voxels
from neuro.regions import Region, region_voxels


@dataclass(frozen=True)
class _Layout:
    """On one grid: the voxels read, each region's usable ones as places among them, and each region's full size."""

    voxels: np.ndarray
    usable: list[np.ndarray]
    sizes: list[int]


class RoiReader:
    """Reads a participant's ROI voxels when first asked for them.

    A voxel is usable only if it is so in every run, which is known after the last. Until then the runs wait in
    `scratch`, so that memory holds one run per thread.
    """

    def __init__(
        self,
        participant_id: str,
        acquisitions: Sequence[Acquisition],
        regions: Sequence[Region],
        segmentation: Segmentation | None,
        scratch: Path,
        threads: int = 1,
    ) -> None:
        self.participant_id, self.acquisitions, self.regions = participant_id, acquisitions, regions
        self.segmentation, self.scratch, self.threads = segmentation, scratch, threads

    @cached_property
    def identity(self) -> list[object]:
        """All that the voxels depend on, found without reading any image."""
        paths = [path for each in self.acquisitions for path in (each.files.bold, each.files.mask)]
        paths += [region.path(self.participant_id) for region in self.regions if region.image]
        if self.segmentation:
            paths += [self.segmentation.labels, self.segmentation.transform]
        return [list(self.regions), [file_identity(path) for path in dict.fromkeys(paths) if path]]

    @property
    def on_one_grid(self) -> bool:
        return all(each.grid.matches(self.acquisitions[0].grid) for each in self.acquisitions)

    def means(self) -> dict[str, np.ndarray]:
        """`run0`, `run1`, ...: mean series of shape (volumes, ROIs), NaN for an empty ROI; and the voxel counts."""
        arrays = {f"run{run}": self._run_means(run) for run in range(len(self.acquisitions))}
        counts = np.array([[list(map(len, layout.usable)), layout.sizes] for layout in self._layouts])
        worst = np.argmin(counts[:, 0] / np.maximum(counts[:, 1], 1), axis=0)
        usable, sizes = counts[worst, :, np.arange(len(self.regions))].T
        return arrays | {"usable": usable, "size": sizes}

    def coordinates(self, region: int) -> np.ndarray:
        """The centres of a region's usable voxels in the first run, in millimetres."""
        layout = self._layouts[0]
        return self.acquisitions[0].grid.coordinates(layout.voxels[layout.usable[region]])

    def signals(self, region: int) -> Iterator[np.ndarray]:
        """A region's (volumes, usable voxels) in each run."""
        for run, layout in enumerate(self._layouts):
            yield np.load(self._file(run)).take(layout.usable[region], axis=1)

    @cached_property
    def _layouts(self) -> list[_Layout]:
        """Each run's layout. Runs in space T1w may each have a grid of their own."""
        masks = read_brain_masks(self.acquisitions)
        layouts: dict[int, _Layout] = {}
        for first, acquisition in enumerate(self.acquisitions):
            if first not in layouts:
                runs = [run for run, each in enumerate(self.acquisitions) if each.grid.matches(acquisition.grid)]
                layouts |= dict.fromkeys(runs, self._read(runs, acquisition.grid, masks))
        return [layouts[run] for run in range(len(self.acquisitions))]

    def _read(self, runs: list[int], grid: Grid, masks: list[Volume]) -> _Layout:
        regions = region_voxels(self.regions, grid, self.participant_id, self.segmentation)
        wanted = np.zeros(grid.size, bool)
        wanted[np.concatenate(regions)] = True
        voxels = np.flatnonzero(wanted & inside_all(masks, grid))

        def read_run(run: int) -> np.ndarray:
            signal = read_voxels(self.acquisitions[run].files.bold, voxels)
            np.save(self._file(run), signal)
            return varies(signal)

        with ThreadPoolExecutor(self.threads) as pool:
            good = np.all(list(pool.map(read_run, runs)), axis=0)
        place = np.full(grid.size, -1)
        place[voxels[good]] = np.flatnonzero(good)
        usable = [places[places >= 0] for places in (place[region] for region in regions)]
        return _Layout(voxels, usable, list(map(len, regions)))

    def _run_means(self, run: int) -> np.ndarray:
        layout, signal = self._layouts[run], np.load(self._file(run))
        means = np.full((len(signal), len(self.regions)), np.nan)
        for region, usable in enumerate(layout.usable):
            if len(usable):
                means[:, region] = signal.take(usable, axis=1).mean(1, dtype=float)
        if (means.mean(0) < 1).any():
            raise centred_error(self.acquisitions[run].files.bold)
        return means

    def _file(self, run: int) -> Path:
        return self.scratch / f"run{run}.npy"


def read_brain_masks(acquisitions: Sequence[Acquisition]) -> list[Volume]:
    """Each run's brain mask."""
    masks = []
    for each in acquisitions:
        if each.files.mask is None:
            raise InputError(f"{each.files.bold} has no brain mask beside it (_desc-brain_mask.nii.gz). Restore it.")
        masks.append(read_volume(each.files.mask))
        if not inside_all(masks[-1:], each.grid).any():
            raise InputError(f"The brain mask {each.files.mask} is empty, or lies outside its BOLD run.")
    return masks


def inside_all(masks: Sequence[Volume], grid: Grid) -> np.ndarray:
    """Which voxels of a grid lie inside every mask."""
    return np.logical_and.reduce([mask.on(grid) != 0 for mask in masks])


def varies(signal: np.ndarray) -> np.ndarray:
    """Which columns are finite and not constant."""
    low, high = signal.min(0), signal.max(0)
    return np.isfinite(low) & np.isfinite(high) & (low < high)


def centred_error(bold: Path) -> InputError:
    return InputError(
        f"{bold} has a mean signal below 1, so it has been centred or standardised, and percent signal change is "
        "undefined. Use fMRIPrep's desc-preproc_bold files as they are."
    )
