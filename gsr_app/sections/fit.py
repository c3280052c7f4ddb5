"""The report's sections on a fit: the data, behaviour, parameters and prediction errors."""

from pathlib import Path

import pandas as pd

import gsr
from data_schemas import read_description, screen_study
from fitting import bayes
from gsr_app.sections import comparison
from gsr_app.sections.section import Plot, Section, Table
from gsr_app.workflows.fit_notes import METHOD_NAMES, SIMULATED
from gsr_app.workflows.fit_result import Fit, load_fit

_GSR_PAPER = (
    "Kimmel, Stachenfeld, Kriegeskorte, Fusi, Salzman and Shohamy (2025). Dynamics of neural representations that "
    "support generalization under continual learning. Cognitive Computational Neuroscience."
)
_CONVERGENCE_PAPER = "Vehtari et al. (2021), on rank-normalised R-hat and effective sample size."
_GROUP_COLUMNS = ["parameter", "mean", "sd", "hdi_low", "hdi_high", "ess_bulk", "r_hat"]


def sections(directory: Path) -> list[Section]:
    """From the stored tables alone, so that no user's model file is run."""
    fit = load_fit(directory)
    trials = fit.study.trials
    compared = comparison.sections(directory) if (directory / "comparison.tsv").exists() else []
    return [_data(fit), _behaviour(trials), _parameters(fit, directory), *compared, *_outputs(fit)]


def _data(fit: Fit) -> Section:
    people, doubts = screen_study(fit.study)
    total, answered = people["trials"].sum(), people["answered"].sum()
    read = f"{total:,} trials of {len(people)} participant(s) were read, {answered:,} of them answered."
    content: list[str | Plot | Table] = [read, *fit.study.notes, Table("What was read, by participant.", people)]
    content.append(
        Table("What was left out.", fit.study.left_out) if len(fit.study.left_out) else "Nothing was left out."
    )
    warnings = [note for note in fit.study.notes if note == SIMULATED]
    warnings += [
        f"{message} ({_some(rows['participant_id'])})" for message, rows in doubts.groupby("message", sort=False)
    ]
    warnings += [f"{label} could not be fitted: {why}" for label, why in fit.failures.items()]
    return Section("What was read", content, [read], warnings)


def _some(labels: pd.Series) -> str:
    return ", ".join(labels) if len(labels) <= 5 else f"{len(labels)} participants"


def _behaviour(trials: pd.DataFrame) -> Section:
    caption = "The participants' behaviour: means over participants, with one standard error."
    content: list[str | Plot | Table] = [Plot("learning", caption, gsr.plot_learning(trials))]
    if "context" not in trials:
        return Section("Behaviour", [*content, "Inference accuracy needs the column `context`, which these data lack."])
    by_session = gsr.inference_accuracy(trials).groupby("instance")["accuracy"].mean()
    content.append(
        "An inference trial is the first answered encounter of a stimulus after a context switch, other than the "
        "block's first answered trial."
        + " These data do not give the right action, so positive feedback counts as right."
        * ("correct_response" not in trials)
    )
    listed = ", ".join(f"{accuracy:.0%} in session {session}" for session, accuracy in by_session.items())
    return Section("Behaviour", content, [f"Accuracy on inference trials was {listed}."] if listed else [])


def _parameters(fit: Fit, directory: Path) -> Section:
    content: list[str | Plot | Table] = []
    findings, rivals = [], tuple(f"{name}: " for name in list(fit.record)[1:])
    # How well a rival's parameters are constrained stands beside its table, and not at the top of the page.
    minor = [text for text in fit.warnings if text.startswith(rivals) and ("constrain" in text or "bound" in text)]
    for number, (name, entry) in enumerate(fit.record.items(), start=1):
        rows, tree = fit.estimates(name), fit.posterior.get(name)
        remarks = [text.removeprefix(f"{name}: ") for text in (*fit.notes, *minor) if text.startswith(f"{name}: ")]
        content += [f"{name}: {' '.join(remarks)}"] * bool(remarks)
        if tree is None or fit.group is None:
            summary = rows[[*entry["free"], "log_likelihood"]].quantile([0.25, 0.5, 0.75]).T
            summary = summary.set_axis(["lower quartile", "median", "upper quartile"], axis=1)
            content.append(Table(f"{name}: over participants.", summary.rename_axis("parameter").reset_index()))
            centres = summary["median"].drop("log_likelihood").dropna()
        else:
            group = fit.group[fit.group["model"] == name]
            caption = f"{name}: group medians, and spreads (_sd) on the unconstrained scale, with 95% intervals."
            content.append(Table(caption, group[_GROUP_COLUMNS].assign(r_hat=group["r_hat"].map("{:.3f}".format))))
            centres = group.set_index("parameter")["mean"].filter(entry["free"])
            findings += [
                f"{name}: the effect {row.parameter} is {row.mean:.2f} (95% interval {row.hdi_low:.2f} to "
                f"{row.hdi_high:.2f}) on the unconstrained scale."
                for row in group.dropna(subset="p_positive").itertuples()
            ]
            if number == 1:
                content.append(Plot("group", f"{name}: posteriors over their priors.", bayes.plot_group(tree)))
        if number == 1:
            content.append(Plot("parameters", f"{name}: each participant's estimates.", fit.plot(name)))
            if len(centres):
                findings.insert(
                    0, f"{name}: group medians are {', '.join(f'{p} {v:.2g}' for p, v in centres.items())}."
                )
    if fit.posterior and all(tree.attrs["converged"] for tree in fit.posterior.values()):
        findings.append("Sampling converged for every model.")
    warnings = [text for text in fit.warnings if text not in minor]
    citations = [_GSR_PAPER] * any("pe_local" in entry["outputs"] for entry in fit.record.values())
    citations += [_CONVERGENCE_PAPER] * bool(fit.posterior)
    return Section("Parameters", content, findings, warnings, _methods(fit, directory), citations)


def _methods(fit: Fit, directory: Path) -> str:
    description, settings = read_description(directory), fit.study.settings
    sentences = [
        f"The choices of {fit.parameters['participant_id'].nunique()} participant(s) were fitted by "
        f"{METHOD_NAMES[fit.method]} with gsr-toolbox {description.versions['gsr-toolbox']} (seed {fit.seed}). "
        "Every model chose by a softmax with a lapse rate; missed trials were neither scored nor learned from, and "
        f"learning {'carried over the runs of a session' if settings.carry_over_runs else 'restarted in each run'}."
    ]
    for name, entry in fit.record.items():
        rows = fit.estimates(name)
        free = [parameter for parameter in entry["free"] if rows[parameter].notna().any()]
        fixed = ", ".join(f"{key} = {value:g}" for key, value in entry["fixed"].items())
        fitted = f"the free parameters {', '.join(free)}" if free else "no free parameter"
        sentences.append(f"The model {name} had {fitted}{', with ' + fixed if fixed else ''}.")
        sentences += [
            f"Its bounds on {key} were {low:g} and {high:g}."
            for key, (low, high) in entry["settings"]["bounds"].items()
        ]
        if fit.method != "mle" and free:
            priors = ", ".join(f"{key} N({entry['priors'][key][0]:.3g}, {entry['priors'][key][1]:g})" for key in free)
            sentences.append(f"Its priors on the unconstrained scale (mean, SD) were {priors}.")
    if fit.posterior:
        sampling = description.settings["bayes"]
        sentences += [
            bayes.METHODS,
            f"Group SDs had a {sampling['spread_prior']} prior of scale {sampling['spread_scale']:g}.",
        ]
        sentences += [f"The effects were {'; '.join(sampling['effects'])}."] * bool(sampling["effects"])
    return " ".join(sentences)


def _outputs(fit: Fit) -> list[Section]:
    """The trialwise outputs of the first model that has the gSR's, or else of the first model."""
    name = next((name for name, entry in fit.record.items() if "pe_local" in entry["outputs"]), next(iter(fit.record)))
    events, outputs = fit.events(name), fit.record[name]["outputs"]
    caption = f"{name}: means over participants, with one standard error."
    content: list[str | Plot | Table] = [Plot("prediction_errors", caption, gsr.plot_outputs(events, outputs))]
    if set(gsr.PREDICTION_ERRORS) <= set(outputs):
        mix = gsr.prediction_error_mix(events, ["instance"]).rename(columns={"instance": "session"})
        content.append(Table("Mean prediction errors and their shares. Generalization needs an earlier session.", mix))
    return [Section("Prediction errors", content)]
