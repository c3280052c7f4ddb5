"""False-positive rates of the geometry tests, on voxels of simulated BOLD that hold nothing but noise."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

import gsr
import gsr_app
from benchmarks.timing import print_table
from gsr_app.workflows.geometry_sources import roi_arguments, roi_files
from neuro.geometry import Findings, System, category_rdm, pool, profile, task_variables
from neuro.simulation import GRID, anatomy
from rnn.context import conditions

PARTICIPANTS, ROIS, VOXELS = 120, 3, 38
GROUP, GROUPS = 10, 320
VARIABLES = task_variables(conditions(gsr.Task()))
MODELS = [System.of_rdm(name, category_rdm(VARIABLES[name])) for name in ("context", "stimulus", "action")]
CONTEXT_DICHOTOMY = 20  # Conditions 0, 2, 4 and 6.


def noise_patterns(folder: Path, seed: int) -> list[dict]:
    brain, rois = anatomy(), {}
    silent = np.setdiff1d(brain.brain, np.concatenate(list(brain.rois.values())))
    for place, voxels in enumerate(np.array_split(silent, ROIS)):
        rois[f"noise{place}"] = folder / f"noise{place}.nii"
        nib.save(GRID.image(voxels[:VOXELS], 1.0), rois[f"noise{place}"])
    gsr_app.simulate(folder / "data", PARTICIPANTS, bold=True, seed=seed, jobs=1)
    typical = {parameter.name: parameter.typical for parameter in gsr.get_model("gsr").parameters}
    fit = gsr_app.fit(folder / "data", method="mle", fix=typical, jobs=1)
    gsr_app.glm(fit, folder / "glm", fmriprep=folder / "data" / "derivatives" / "fmriprep", rois=rois, jobs=1)
    return [roi_arguments(file) for files in roi_files(folder / "glm")[0].values() for file in files.values()]


def rsa_p(system: System, who: str) -> dict[str, float]:
    findings = Findings("noise", bootstraps=0)
    for model in MODELS:
        findings.compare(system, model, ["rho_a"] if len(system.members) == 1 else ["rho_a", "cka"])
    return {f"{who}: {row['measure']} with {row['b']}": row["p"] for row in findings.rows["geometry"]}


def main(seed: int) -> None:
    rng, tests = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        noise = noise_patterns(Path(folder), seed)
    for each in noise:
        alone = profile(**each, dichotomies=False, draws=19, seed=rng)
        tests.append(rsa_p(System("roi", {"": alone}), "one person"))
        tests.append(rsa_p(System("roi", {"": replace(alone, flipped=None)}), "one person, permutations alone"))
    members = [profile(**each, draws=4, members=GROUP, seed=rng) for each in noise]
    for _ in range(GROUPS):
        people = rng.choice(PARTICIPANTS, GROUP, replace=False)
        group = [members[rng.integers(ROIS) * PARTICIPANTS + who] for who in people]
        p = rsa_p(System("roi", {str(place): each for place, each in enumerate(group)}), "group")
        for measure in ("ccgp", "parallelism"):
            scores = [each.abstraction.scores[measure][CONTEXT_DICHOTOMY] for each in group]
            p[f"group: {measure} of context"] = pool(scores, seed=rng).p
        p["group: shattering dimensionality"] = pool([each.abstraction.shattering_dimensionality for each in group]).p
        tests.append(p)
    table = pd.DataFrame(tests)
    rates = [(name, len(p.dropna()), float((p.dropna() <= 0.05).mean())) for name, p in table.items()]
    print_table(("test", "tests run", "share with p ≤ 0.05"), rates)
    # Groups share members, so the rates vary more than their counts suggest. The members' own mean shows any bias.
    print()
    biases = []
    for measure in ("ccgp", "parallelism"):
        scores = [each.abstraction.scores[measure][CONTEXT_DICHOTOMY] for each in members]
        excess = np.reshape([each.value - each.null_mean for each in scores], (ROIS, PARTICIPANTS)).mean(axis=0)
        biases.append((f"{measure} of context", float(excess.mean()), float(excess.std(ddof=1) / PARTICIPANTS**0.5)))
    print_table(("measure", "mean excess over the null", "standard error"), biases)


if __name__ == "__main__":
    main(seed=int(sys.argv[1]) if sys.argv[1:] else 1)
