"""The `gsr compare` command."""

from typing import Annotated

import typer

from . import options


def compare(
    fit: options.FitFolder,
    evidence: Annotated[
        str | None,
        typer.Option(help="For mle fits: bic (the default), aic or integrated. For map: integrated, or laplace."),
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Also select within the groups of a participants.tsv column.")
    ] = None,
    prior_count: Annotated[float, typer.Option(help="Each model's prior count in random-effects selection.")] = 1.0,
    cross_validate: Annotated[bool, typer.Option(help="Give mle and map fits out-of-sample scores too.")] = True,
    draws: Annotated[int, typer.Option(help="Simulated studies per model in the predictive checks; 0 for none.")] = 50,
    seed: Annotated[int | None, typer.Option(min=0, help="By default the fit's.")] = None,
    jobs: options.Jobs = -1,
    cluster: options.Cluster = None,
) -> None:
    """Rank the models fitted in FIT, and check that they reproduce the behaviour."""
    import data_schemas
    import gsr_app

    with data_schemas.cluster(cluster):
        result = gsr_app.compare(
            fit,
            evidence=evidence,
            by=by,
            prior_count=prior_count,
            cross_validate=cross_validate,
            draws=draws,
            seed=seed,
            jobs=jobs,
        )
    options.show(result)
