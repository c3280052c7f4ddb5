import numpy as np
import pandas as pd
import pytest
from scipy import special

from data_schemas import InputError
from fitting import select_models


def test_published_12_by_6(shared_data):
    evidence = pd.read_csv(shared_data / "fitting/bms_12x6/log_evidence.tsv", sep="\t", index_col="subject")
    result = select_models(evidence)
    assert result.counts == pytest.approx([1.043623, 1.064975, 1.720390, 11.836244, 1.290610, 1.044158], abs=1e-6)
    assert result.omnibus_risk == pytest.approx(0.002890379, abs=1e-8)
    exceedance = [0.000295072, 0.000310652, 0.001179166, 0.997403526, 0.000516128, 0.000295455]
    protected = [0.000775949, 0.000791484, 0.001657488, 0.995002382, 0.000996366, 0.000776331]
    assert result.exceedance == pytest.approx(exceedance, abs=1e-8)
    assert result.protected_exceedance == pytest.approx(protected, abs=1e-8)


def test_cbm_evidences(shared_data):
    folder = shared_data / "fitting/cbm_bandit"
    columns = [pd.read_csv(folder / f"laplace_{name}.tsv", sep="\t").log_evidence for name in ("single", "dual")]
    result = select_models(np.transpose(columns))
    assert result.counts == pytest.approx([28.0606, 13.9394], abs=1e-4)
    assert result.omnibus_risk == pytest.approx(0.771835, abs=1e-6)
    assert result.protected_exceedance == pytest.approx([0.611095, 0.388905], abs=1e-6)


@pytest.mark.parametrize(("participants", "prior_count"), [(1, 0.05), (3, 0.5), (40, 1), (20_000, 1)])
def test_exceedance_of_two_models_is_a_beta_tail(participants, prior_count):
    result = select_models(np.random.default_rng(0).normal(size=(participants, 2)) * 3, prior_count)
    assert result.exceedance[1] == pytest.approx(special.betainc(*result.counts, 0.5), abs=1e-9)


def test_a_constant_per_participant_changes_nothing():
    rng = np.random.default_rng(1)
    evidence = rng.normal(size=(15, 4))
    shifted = select_models(evidence - rng.uniform(0, 1e4, size=(15, 1)))
    assert shifted.protected_exceedance == pytest.approx(select_models(evidence).protected_exceedance, abs=1e-9)


def test_an_impossible_model_gets_no_participant():
    assert select_models([[0, -np.inf], [-3, -np.inf]]).counts == pytest.approx([3, 1])


@pytest.mark.parametrize("evidence", [[[0, np.nan]], [[-np.inf, -np.inf]], [], [0, 1]])
def test_missing_evidence_is_refused(evidence):
    with pytest.raises(InputError, match="every participant"):
        select_models(evidence)
