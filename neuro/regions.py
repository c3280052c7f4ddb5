"""Regions of interest as users define them, and the voxels that they cover on a BOLD grid."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from data_schemas import InputError, read_user_table
from neuro.fmriprep import INDIVIDUAL_SPACES, entities
from neuro.freesurfer import FREESURFER_LABELS, PAPER_ROIS, Segmentation
from neuro.images import Grid, file_identity, open_image, read_volume

PARTICIPANT = "{participant_id}"
IMAGE = re.compile(r"(.+\.(?:nii|nii\.gz|mgz|img|hdr))(?::(threshold|labels)=(.+))?")
FORMS = (
    "mask.nii.gz, map.nii.gz:threshold=0.5, labels.nii.gz:labels=3,4, sphere:X,Y,Z,RADIUS, freesurfer:17,53, "
    f"or one of {', '.join(PAPER_ROIS)}, optionally with -left or -right"
)


@dataclass(frozen=True)
class Region:
    """One of: an image with an optional threshold or labels, a sphere (x, y, z, radius), or FreeSurfer labels."""

    name: str
    definition: str
    image: str | None = None
    threshold: float | None = None
    labels: tuple[int, ...] = ()
    sphere: tuple[float, ...] = ()

    @property
    def from_freesurfer(self) -> bool:
        return self.image is None and not self.sphere

    @property
    def space(self) -> str | None:
        """The space that the image's name states, if any."""
        named = entities(Path(self.image or "").name)
        return named.get("space") or named.get("tpl")

    def path(self, participant_id: str) -> Path:
        return Path(str(self.image).replace(PARTICIPANT, participant_id))


def anchored(definition: str) -> str:
    """A definition whose path, if it has one, means the same from any working folder."""
    image = IMAGE.fullmatch(definition)
    return str(Path(image[1]).expanduser().absolute()) + definition[image.end(1) :] if image else definition


def define_regions(rois: Mapping[str, str], atlas: str | None = None) -> list[Region]:
    """Regions from `name: definition` pairs. With an atlas, a definition may name its labels; no pairs means all."""
    named = _atlas_labels(Path(atlas)) if atlas else {}
    if not rois:
        return [Region(name, f"{name} in {atlas}", atlas, labels=labels) for name, labels in named.items()]
    regions = []
    for name, definition in rois.items():
        parts = [definition] if definition in named else [part.strip() for part in definition.split("+")]
        if all(part in named for part in parts):
            labels = tuple(label for part in parts for label in named[part])
            regions.append(Region(name, f"{definition} in {atlas}", atlas, labels=labels))
        else:
            regions.append(_parse_region(name, definition))
    return regions


def check_space(region: Region, space: str, participant_ids: Sequence[str]) -> None:
    """Refuse an image that says it is in another space than the BOLD. Resampling is not registration."""
    shared = region.sphere or (region.image and PARTICIPANT not in region.image)
    if shared and space in INDIVIDUAL_SPACES and len(participant_ids) > 1:
        raise InputError(
            f"ROI {region.name} ({region.definition}) is one place for everyone, but in space {space} each "
            f"participant lies differently. Put {PARTICIPANT} in the mask's path, or choose a template --space."
        )
    own = region.space or space
    if own != space:
        raise InputError(
            f"ROI {region.name}: {region.image} is in space {own}, but the BOLD is in space {space}. "
            "Warp it to that space, or choose another --space."
        )


def resampling_warnings(regions: Sequence[Region], grid: Grid, participant_id: str, space: str) -> list[str]:
    """A sentence for each image of which neither the name nor the voxels show that it is in the BOLD's space."""
    unnamed = {region.image: region.path(participant_id) for region in regions if region.image and not region.space}
    return [
        f"{image} has other voxels than the BOLD and no space- entity. It was resampled as if in space {space}."
        for image, path in unnamed.items()
        if not Grid.of(open_image(path)).matches(grid)
    ]


def region_voxels(
    regions: Sequence[Region], grid: Grid, participant_id: str, segmentation: Segmentation | None
) -> list[np.ndarray]:
    """The indices of each region's voxels on a grid, by nearest neighbour. Regions may overlap."""
    freesurfer = segmentation.on(grid) if segmentation else np.zeros(0)
    voxels = []
    for region in regions:
        if region.sphere:
            *centre, radius = region.sphere
            inside = np.linalg.norm(grid.coordinates() - centre, axis=1) <= radius + 1e-6
        elif region.from_freesurfer:
            inside = np.isin(freesurfer, region.labels)
        else:
            path = region.path(participant_id)
            values, distinct = _resampled(path, file_identity(path), grid.shape, grid.affine.tobytes())
            inside = _select(region, path, values, distinct)
        voxels.append(np.flatnonzero(inside))
    return voxels


@lru_cache(maxsize=16)
def _resampled(path: Path, identity: object, shape: tuple[int, ...], affine: bytes) -> tuple[np.ndarray, np.ndarray]:
    """An image's values on a grid, and its distinct values apart from 0. Participants mostly share both."""
    volume = read_volume(path)
    values = volume.on(Grid(shape, np.frombuffer(affine).reshape(4, 4)))
    return values, np.unique(volume.values[volume.values != 0])


def _select(region: Region, path: Path, values: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    if region.threshold is not None:
        return values >= region.threshold
    if region.labels:
        if np.abs(distinct - np.rint(distinct)).max(initial=0) > 0.01:
            raise InputError(f"ROI {region.name}: {path} has fractional values, so it is no label image.")
        return np.isin(np.rint(values), region.labels)
    if len(distinct) > 1:
        raise InputError(
            f"ROI {region.name}: {path} is no mask, as it has {len(distinct)} values from {distinct[0]:g} to "
            f"{distinct[-1]:g}. Add :threshold=0.5 to the path of a probability map, or :labels=3,4 to a label image."
        )
    return values != 0


def _parse_region(name: str, definition: str) -> Region:
    if definition.lower() in FREESURFER_LABELS:
        return Region(name, definition, labels=FREESURFER_LABELS[definition.lower()])
    kind, _, listed = definition.partition(":")
    image = IMAGE.fullmatch(definition)
    try:
        if kind == "freesurfer":
            return Region(name, definition, labels=tuple(map(int, listed.split(","))))
        if kind == "sphere":
            x, y, z, radius = map(float, listed.split(","))
            if radius > 0:
                return Region(name, definition, sphere=(x, y, z, radius))
        elif image:
            path, option, value = image.groups()
            threshold = float(value) if option == "threshold" else None
            labels = tuple(map(int, value.split(","))) if option == "labels" else ()
            return Region(name, definition, path, threshold, labels)
    except ValueError:
        pass
    raise InputError(f"ROI {name}: cannot read {definition!r}. Give {FORMS}.")


def _atlas_labels(atlas: Path) -> dict[str, tuple[int, ...]]:
    """Label numbers by name, from the BIDS table beside a label image or the one that it inherits in its folder."""
    own = entities(atlas.name)
    tables = [atlas.with_name(re.sub(r"(\.nii)?(\.\w+)$", ".tsv", atlas.name))]
    inherited = [path for path in atlas.parent.glob("*dseg.tsv") if entities(path.name).items() <= own.items()]
    tables += sorted(inherited, key=lambda path: -len(entities(path.name)))
    path = next((path for path in tables if path.exists()), None)
    if path is None:
        raise InputError(f"The atlas {atlas} needs the table {tables[0]}, with the columns index and name.")
    table = read_user_table(path).rename(columns=str.lower)
    if not {"index", "name"} <= set(table):
        raise InputError(f"{path} needs the columns index and name, but has: {', '.join(table)}.")
    named: dict[str, tuple[int, ...]] = {}
    for index, name in zip(table["index"].astype(str), table["name"].fillna(""), strict=True):
        number = re.fullmatch(r"(\d+)(\.0*)?", str(index).strip())
        if not number or not name:
            raise InputError(f"{path}: the row with index {index!r} needs a whole number and a name.")
        if int(number[1]):
            named[str(name)] = (*named.get(str(name), ()), int(number[1]))
    return named
