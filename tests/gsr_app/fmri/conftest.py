import shutil
from types import SimpleNamespace

import pytest

import gsr_app

VALUES = {"alpha": 0.1, "gamma": 0.4, "omega_self": 0.3, "omega_prev": 0.03, "beta": 12.0, "lapse": 0.02}


def make_study(folder, participants, **task):
    """Everyone has the same known parameters, so the fit's regressors are those that drove the BOLD."""
    gsr_app.simulate(folder / "data", participants, values=VALUES, bold=True, seed=1, jobs=1, **task)
    gsr_app.fit(folder / "data", folder / "fit", method="mle", fix=VALUES, jobs=1)
    derivatives = folder / "data/derivatives"
    return SimpleNamespace(
        data=folder / "data", fit=folder / "fit", fmriprep=derivatives / "fmriprep", truth=derivatives / "simulation"
    )


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("bold"), 10, runs=1)


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("small"), 3, sessions=3, runs=2, trials=32)


@pytest.fixture
def scans(small, tmp_path):
    """A copy of the small study's fMRIPrep folder, to damage."""
    return shutil.copytree(small.fmriprep, tmp_path / "fmriprep")
