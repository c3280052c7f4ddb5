"""FreeSurfer's anatomical labels on the grid of a BOLD run, wherever fMRIPrep left them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_schemas import InputError
from neuro.fmriprep import INDIVIDUAL_SPACES, KIND, RunFiles, entities
from neuro.images import Grid, read_volume

# Left and right. Orbitofrontal cortex is its lateral and its medial part.
_SIDES = {
    "ofc": ((1012, 1014), (2012, 2014)),
    "hippocampus": ((17,), (53,)),
    "amygdala": ((18,), (54,)),
    "entorhinal": ((1006,), (2006,)),
}
PAPER_ROIS = tuple(_SIDES)
FREESURFER_LABELS: dict[str, tuple[int, ...]] = {
    name + side: labels
    for name, (left, right) in _SIDES.items()
    for side, labels in (("", left + right), ("-left", left), ("-right", right))
}
OTHER_SOURCES = "Define the ROIs by --roi NAME=mask.nii.gz, --roi NAME=sphere:X,Y,Z,RADIUS or --atlas labels.nii.gz."


@dataclass(frozen=True)
class Segmentation:
    """A label image, and the transform that takes it to the BOLD's space unless it is there already."""

    labels: Path
    transform: Path | None = None

    def on(self, grid: Grid) -> np.ndarray:
        """The label of each voxel of a grid."""
        volume = read_volume(self.labels)
        if self.transform is None:
            return np.rint(volume.on(grid))
        return np.rint(volume.at(to_anatomy(grid.coordinates(), self.transform)))


def find_segmentation(runs: Sequence[RunFiles], root: Path, participant_id: str) -> Segmentation:
    """The labels beside a BOLD run (fMRIPrep until 23.2), or else those in `anat/` with fMRIPrep's transform."""
    for run in runs:
        if run.segmentation:
            return Segmentation(run.segmentation)
    space, folder = runs[0].space, root / participant_id
    anatomy = sorted([*folder.glob("anat/sub-*"), *folder.glob("ses-*/anat/sub-*")])
    found = [path for path in anatomy if (kind := KIND.search(path.name)) and kind["segmentation"]]
    for path in found:
        if entities(path.name).get("space", "T1w") == space:
            return Segmentation(path)
    endings = (f"_from-T1w_to-{space}_mode-image_xfm.h5", f"_T1w_target-{space}_warp.h5")
    for path in found:
        for transform in anatomy:
            beside = transform.parent == path.parent and "space" not in entities(path.name)
            if beside and transform.name.endswith(endings):
                return Segmentation(path, transform)

    if found and space in INDIVIDUAL_SPACES:
        reason = f"{found[0].name} is in space T1w and the BOLD in space {space}; use a template or T1w as --space"
    elif found:
        reason = f"{found[0].name} is in space T1w, and the transform *{endings[0]} is not beside it"
    elif any("aseg" in path.name for path in anatomy):
        reason = "there is only desc-aseg, which lacks the cortical labels"
    elif any("fsnative" in path.name for path in anatomy) or (root / "desc-aparcaseg_dseg.tsv").exists():
        reason = "there is no desc-aparcaseg_dseg image: fMRIPrep wrote none after 23.2 and before 25.2"
    else:
        reason = "there is no desc-aparcaseg_dseg image, which needs FreeSurfer to have run (no --fs-no-reconall)"
    raise InputError(f"{folder} has no FreeSurfer labels that fit the BOLD: {reason}. {OTHER_SOURCES}")


def to_anatomy(points: np.ndarray, transform: Path) -> np.ndarray:
    """Where template points lie in the T1w image. A transform that moves images one way moves points the other.

    nitransforms reads the file. The field is interpolated here, linearly as ANTs does, since nitransforms' own
    mapping holds several copies of it and needs over a gigabyte for a 1 mm template.
    """
    from nibabel.affines import apply_affine
    from nitransforms.io.itk import ITKCompositeH5, ITKLinearTransform
    from scipy.ndimage import map_coordinates

    try:
        steps = ITKCompositeH5.from_filename(transform)
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"Cannot read the transform {transform}: {error}") from None
    for step in reversed(steps):
        if isinstance(step, ITKLinearTransform):
            points = apply_affine(step.to_ras(), points)
        else:
            field, indices = np.asarray(step.dataobj), apply_affine(np.linalg.inv(step.affine), points).T
            shifts = [map_coordinates(field[..., axis], indices, order=1, mode="nearest") for axis in range(3)]
            points = points + np.column_stack(shifts)
    return points
