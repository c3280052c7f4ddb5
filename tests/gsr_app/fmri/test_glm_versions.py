"""The same scans, laid out as other fMRIPrep versions would, give the same result."""

import json
import re
import shutil

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import gsr_app

MNI = "MNI152NLin2009cAsym"


@pytest.fixture(scope="module")
def expected(small):
    return gsr_app.glm(small.fit, fmriprep=small.fmriprep).roi_contrasts


def move_labels_to_anatomy(scans, labels_name, transform_name):
    """Each head lies 12 mm to the right of the template, which in ITK's coordinates is a step of −12."""
    for folder in scans.glob("sub-*"):
        beside_runs = list(folder.rglob("*aparcaseg*"))
        labels = nib.load(beside_runs[0])
        (folder / "anat").mkdir()
        moved = nib.affines.from_matvec(np.eye(3), [12, 0, 0]) @ labels.affine
        nib.Nifti1Image(labels.get_fdata(), moved).to_filename(folder / "anat" / f"{folder.name}_{labels_name}")
        with h5py.File(folder / "anat" / f"{folder.name}_{transform_name}", "w") as file:
            file["TransformGroup/0/TransformType"] = [b"CompositeTransform_float_3_3"]
            file["TransformGroup/1/TransformType"] = [b"AffineTransform_float_3_3"]
            file["TransformGroup/1/TransformParameters"] = [*np.eye(3).ravel(), -12, 0, 0]
            file["TransformGroup/1/TransformFixedParameters"] = np.zeros(3)
        for path in beside_runs:
            path.unlink()


def test_version_25_with_labels_only_in_anat(small, scans, expected):
    move_labels_to_anatomy(scans, "desc-aparcaseg_dseg.nii.gz", f"from-T1w_to-{MNI}_mode-image_xfm.h5")
    pd.testing.assert_frame_equal(gsr_app.glm(small.fit, fmriprep=scans).roi_contrasts, expected)


def test_version_1_with_no_sidecars_and_slice_times_in_the_raw_data(small, scans, expected, tmp_path):
    move_labels_to_anatomy(scans, "T1w_label-aparcaseg_roi.nii.gz", f"T1w_target-{MNI}_warp.h5")
    old_columns = {f"trans_{axis}": axis.upper() for axis in "xyz"} | {
        f"rot_{axis}": f"Rot{axis.upper()}" for axis in "xyz"
    }
    old_columns |= {"csf": "CSF", "white_matter": "WhiteMatter", "framewise_displacement": "FramewiseDisplacement"}
    old_columns |= {"non_steady_state_outlier00": "NonSteadyStateOutlier00"}
    for path in list(scans.glob("sub-*/ses-*/func/*")):
        stem = path.with_name(re.sub(r"run-(\d).*", r"run-0\1", path.name))
        if path.suffix == ".tsv":
            table = pd.read_csv(path, sep="\t")[list(old_columns)].rename(columns=old_columns)
            table.to_csv(f"{stem}_bold_confounds.tsv", sep="\t", index=False)
        elif path.suffix == ".gz":
            shutil.copy(path, f"{stem}_bold_space-{MNI}_{'brainmask' if 'mask' in path.name else 'preproc'}.nii.gz")
        path.unlink()
    raw = shutil.copytree(small.data, tmp_path / "raw", ignore=shutil.ignore_patterns("derivatives"))
    (raw / "task-context_bold.json").write_text(json.dumps({"RepetitionTime": 2, "SliceTiming": [0, 1.94, 0.5]}))
    values = gsr_app.load_fit(small.fit).models["gsr"].fixed
    result = gsr_app.glm(gsr_app.fit(raw, method="mle", fix=values, jobs=1), fmriprep=scans.parent)
    assert "middle slice time, 0.97 s" in str(result)
    pd.testing.assert_frame_equal(result.roi_contrasts, expected, atol=1e-4, rtol=1e-3)
