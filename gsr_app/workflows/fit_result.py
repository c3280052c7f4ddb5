"""A finished fit, in memory or read back from its folder."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import gsr
from data_schemas import InputError, Study, events_path, read_description, read_result_table, read_stored_study
from gsr_app.workflows.fit_notes import describe_fit, fit_notes, fit_warnings
from gsr_app.workflows.fit_people import with_outputs
from gsr_app.workflows.fit_plan import ModelSettings, build_model

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

PARAMETERS, GROUP, RECORD = "parameters.tsv", "group.tsv", "fit.json"


@dataclass(frozen=True, repr=False)
class Fit:
    """Models fitted to a study.

    Attributes:
        parameters: A row for each participant and model.
        group: For a Bayesian fit, a row for each model and group-level quantity.
        record: For each model its `reference`, `settings`, `free` parameters, `outputs`, `notes` and `warnings`.
        failures: Why a participant could not be fitted, by "participant (model)".
    """

    study: Study
    method: str
    seed: int
    parameters: pd.DataFrame
    group: pd.DataFrame | None
    record: Mapping[str, Mapping[str, Any]]
    failures: dict[str, str]
    directory: Path | None = None
    _models: Mapping[str, gsr.Model] = field(default_factory=dict)
    _posterior: Mapping[str, xr.DataTree] = field(default_factory=dict)
    _trial_means: Mapping[str, Mapping[str, pd.DataFrame]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return describe_fit(self)

    @cached_property
    def models(self) -> dict[str, gsr.Model]:
        """The models by name. For a user's own, this runs the copy of its file that the folder holds."""
        return {
            name: self._models.get(name) or stored_model(self.directory, entry, self.study)
            for name, entry in self.record.items()
        }

    @cached_property
    def posterior(self) -> dict[str, xr.DataTree]:
        """Each model's draws, for ArviZ; none unless the fit was Bayesian."""
        if self._posterior or self.directory is None:
            return dict(self._posterior)
        from gsr_app.workflows.fit_bayes import read_posteriors

        return read_posteriors(self.directory)

    @property
    def notes(self) -> list[str]:
        """What the fit found out about itself."""
        return fit_notes(self)

    @property
    def warnings(self) -> list[str]:
        """What to know before trusting it."""
        return fit_warnings(self)

    def estimates(self, model: str | None = None) -> pd.DataFrame:
        """One model's rows of `parameters`, indexed by participant."""
        return self.parameters[self.parameters["model"] == self._name(model)].set_index("participant_id")

    def values(self, model: str, participant_id: str) -> dict[str, float]:
        """One participant's estimates of the free parameters; NaN for one that cannot act on their data."""
        estimates = self.estimates(model)
        if participant_id not in estimates.index:
            raise InputError(f"The model {model} has no fit for {participant_id!r}.")
        return {name: float(estimates.at[participant_id, name]) for name in self.record[model]["free"]}

    def events(self, model: str | None = None) -> pd.DataFrame:
        """The fitted participants' trials, with `p_choice` and the model's outputs."""
        name = self._name(model)
        tables = {who: self.study.trials_of(who) for who in self.estimates(name).index}
        return pd.concat(
            [with_outputs(table, self._outputs(name, who, table)) for who, table in tables.items()], ignore_index=True
        )

    def plot(self, model: str | None = None) -> Figure:
        """Each participant's estimates, with their intervals where the fit has them."""
        name = self._name(model)
        return gsr.plot_parameters(self.estimates(name), self.record[name]["free"])

    def plot_prediction_errors(self, model: str | None = None) -> Figure:
        """The model's outputs over trials, averaged over participants."""
        return gsr.plot_outputs(self.events(model), self.record[self._name(model)]["outputs"])

    def plot_learning(self) -> Figure:
        """The participants' learning curve, and their inference accuracy where the context is known."""
        return gsr.plot_learning(self.study.trials)

    def _name(self, model: str | None) -> str:
        if model is not None and model not in self.record:
            raise InputError(f"The fit has no model {model!r}, only {', '.join(self.record)}.")
        return model or next(iter(self.record))

    def _outputs(self, name: str, who: str, table: pd.DataFrame) -> pd.DataFrame:
        if name in self._trial_means:
            return self._trial_means[name][who]
        if self.directory is None:
            return gsr.trialwise(self.models[name], gsr.encode(self.study, who, table), self.values(name, who))
        runs = table.groupby("source", sort=False).indices
        stored = pd.concat(
            read_result_table(self.directory / events_path(run, name)).set_axis(rows) for run, rows in runs.items()
        )
        wanted = [output + suffix for suffix in ("", "_sd") for output in ("p_choice", *self.record[name]["outputs"])]
        return stored.sort_index().filter(wanted)


def load_fit(path: Path | str) -> Fit:
    """Open the folder that `gsr fit` wrote. It needs neither the raw data nor a user's model file."""
    description, folder = read_description(path, "fit"), Path(path).resolve()
    stored = read_record(folder)
    group = read_result_table(folder / GROUP) if (folder / GROUP).exists() else None
    parameters, method = read_result_table(folder / PARAMETERS), description.settings["fit"]["method"]
    study = read_stored_study(folder)
    return Fit(study, method, description.seed, parameters, group, stored["models"], stored["failures"], folder)


def read_record(folder: Path) -> dict[str, Any]:
    """The models and failures that a fit's folder lists."""
    try:
        return json.loads((folder / RECORD).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{folder / RECORD} cannot be read ({error}). Run `gsr fit` again with --overwrite.") from None


def can_rebuild(folder: Path | None, entry: Mapping[str, Any]) -> bool:
    """Whether an entry in the record is a built-in model, or one whose code the folder holds."""
    return bool(entry["code"] and folder) or entry["reference"].removesuffix(gsr.STICKY) in gsr.MODEL_NAMES


def stored_model(folder: Path | None, entry: Mapping[str, Any], study: Study) -> gsr.Model:
    """Rebuild a model from its entry in the record."""
    reference = entry["reference"]
    if not can_rebuild(folder, entry):
        raise InputError(
            f"The model {reference} was passed as a class, so the fit holds no code for it. Fit it as file.py:Name."
        )
    if entry["code"] and folder:
        reference = f"{folder / entry['code']}:{reference.rpartition(':')[2]}"
    return build_model(reference, ModelSettings(**entry["settings"]), study)
