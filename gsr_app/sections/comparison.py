"""The report's section on model comparison."""

from pathlib import Path

from data_schemas import read_result_table
from gsr_app.workflows.compare_result import Comparison

from .section import Plot, Section, Table

_METHODS = (
    "Model frequencies were estimated by variational random-effects selection, with exceedance probabilities by "
    "quadrature, protected by the Bayesian omnibus risk. Standard errors of differences were taken over participants."
)
_CHECKS = (
    " For the predictive checks, each model made its own choices on every participant's schedule and received the "
    "task's feedback to them."
)


def sections(directory: Path) -> list[Section]:
    """The ranking and the predictive checks of a fit that has been compared."""
    result = Comparison.read(directory)
    if set(read_result_table(directory / "parameters.tsv")["model"]) != set(result.table["model"]):
        stale = "The stored comparison is of other models than this fit now holds. Run `gsr compare` again."
        return [Section("Model comparison", warnings=[stale])]
    content: list[str | Plot | Table] = [
        Table(f"The models, best first. {result.basis}", result.overview),
        Plot("comparison", "How far each model falls behind the best, and how common it is.", result.plot()),
        Plot("comparison_participants", "Which model explains which participant.", result.plot_participants()),
    ]
    citations = [
        "Stephan, Penny, Daunizeau, Moran and Friston (2009). NeuroImage 46, 1004-1017.",
        "Rigoux, Stephan, Friston and Daunizeau (2014). NeuroImage 84, 971-985.",
    ]
    if len(result.groups):
        shown = result.groups[["level", "model", "frequency", "pxp", "bor", "n_participants"]].round(3)
        content.append(Table(f"Selection within each {result.groups['variable'].iloc[0]}.", shown))
    if len(result.checks):
        caption = "The participants' behaviour, and that of the best models running free (95% of simulated studies)."
        content.append(Plot("predictive_checks", caption, result.plot_checks()))
    methods = f"{result.basis} {_METHODS}{_CHECKS if len(result.checks) else ''}"
    failed = [f"Failed: {label}: {message}" for label, message in result.failures.items()]
    return [Section("Model comparison", content, result.findings, result.warnings + failed, methods, citations)]
