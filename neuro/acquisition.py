"""When each volume of a run was sampled, and everything else that its design needs from fMRIPrep."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_schemas import InputError
from neuro.confounds import read_confounds
from neuro.design import Scan
from neuro.fmriprep import RunFiles, entities, read_sidecar
from neuro.images import Grid, open_image
from neuro.settings import GlmSettings

FIRST_WITH_START_TIME = (20, 2, 4)
SECONDS_PER_UNIT = {"msec": 1e-3, "usec": 1e-6}
LONGEST_TR = 30


@dataclass(frozen=True)
class Acquisition:
    """A run's files, grid and scan. `timing_warning` is empty unless the timing had to be inferred."""

    files: RunFiles
    grid: Grid
    scan: Scan
    mean_fd: float
    timing_warning: str


def read_acquisition(
    files: RunFiles, settings: GlmSettings, version: tuple[int, ...] | None = None, raw_root: Path | None = None
) -> Acquisition:
    """Read a run's header, its own sidecar and its confounds. The raw dataset fills in for old fMRIPrep versions."""
    image = open_image(files.bold)
    if image.ndim != 4 or image.shape[3] < 2:
        raise InputError(f"{files.bold} has the shape {image.shape}, but a BOLD run has four dimensions.")
    volumes = image.shape[3]
    sidecar = read_sidecar(files.bold)
    complete = {"RepetitionTime", "StartTime"} <= set(sidecar)
    raw = {} if complete else raw_metadata(raw_root, files.bold.name)
    header_tr = round(float(image.header.get_zooms()[3]) * SECONDS_PER_UNIT.get(image.header.get_xyzt_units()[1], 1), 6)
    tr = settings.repetition_time or sidecar.get("RepetitionTime") or raw.get("RepetitionTime") or header_tr
    check_repetition_time(tr, files.bold)

    start, warning = _start_time(sidecar, raw, version) if settings.start_time is None else (settings.start_time, "")
    if not isinstance(start, int | float) or not 0 <= start <= tr:
        raise InputError(f"{files.bold}: StartTime is {start!r}, but must be seconds from 0 to the TR, {tr:g}.")
    if files.confounds:
        confounds = read_confounds(files.confounds, volumes, settings)
        scan = Scan(volumes, tr, start, confounds.columns, confounds.flagged)
        return Acquisition(files, Grid.of(image), scan, confounds.mean_fd, warning)
    if settings.scrub or set(settings.confounds) - {"none"}:
        raise InputError(
            f"{files.bold} has no confounds table beside it (_desc-confounds_timeseries.tsv). Restore it, or do "
            "without through --confounds none --no-scrub."
        )
    return Acquisition(files, Grid.of(image), Scan(volumes, tr, start), float("nan"), warning)


def check_repetition_time(tr: object, origin: object) -> None:
    """Refuse a TR that cannot be in seconds."""
    if not isinstance(tr, int | float) or not 0.05 <= tr <= LONGEST_TR:
        raise InputError(f"{origin}: the repetition time is {tr!r}, but must be in seconds. Mend it, or give --tr.")


def raw_metadata(root: Path | None, name: str) -> dict[str, Any]:
    """The sidecar values that the raw BOLD run with these entities inherits in a BIDS dataset."""
    if root is None or not root.is_dir():
        return {}
    named = entities(name)
    subject = root / f"sub-{named['sub']}"
    visit = subject / next((part for part in name.split("_") if part.startswith("ses-")), "")
    metadata: dict[str, Any] = {}
    for folder in dict.fromkeys([root, subject, visit, visit / "func"]):
        for path in sorted(folder.glob("*bold.json"), key=lambda path: (len(entities(path.name)), path.name)):
            own = entities(path.name)
            if own.pop("echo", "1") == "1" and own.items() <= named.items():
                metadata |= read_sidecar(path)
    return metadata


def _start_time(sidecar: dict[str, Any], raw: dict[str, Any], version: tuple[int, ...] | None) -> tuple[float, str]:
    if "StartTime" in sidecar:
        return sidecar["StartTime"], ""
    corrected = sidecar.get("SliceTimingCorrected")
    if corrected is False or (corrected is None and version and version >= FIRST_WITH_START_TIME):
        return 0.0, ""
    if slice_times := raw.get("SliceTiming") or sidecar.get("SliceTiming"):
        middle = (min(slice_times) + max(slice_times)) / 2
        return middle, (
            "This fMRIPrep output has no StartTime, but the raw data have SliceTiming, so the volumes are taken as "
            f"corrected to the middle slice time, {middle:g} s. If slice timing was ignored, give --start-time 0."
        )
    if corrected or not raw:
        return 0.0, (
            "This fMRIPrep output has no StartTime and the raw slice times were not found, so 0 is used. If slice "
            "timing was corrected, give half the TR as --start-time."
        )
    return 0.0, ""
