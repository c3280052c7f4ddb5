"""Plain sentences on whether a fit converged, and on what its data did not constrain."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from .design import Design
from .settings import BayesSettings

MIN_BFMI = 0.3
MIN_CONTRACTION = 0.25
MIN_GROUP_CONTRACTION = 0.5


class Note(NamedTuple):
    text: str
    is_warning: bool = False


def mixing_faults(
    group: pd.DataFrame, participants: pd.DataFrame, statistics: Mapping[str, np.ndarray], settings: BayesSettings
) -> list[str]:
    """The chain diagnostics that fail, over every reported quantity. A NaN fails."""
    table = _all_quantities(group, participants)
    r_hat, ess = table["r_hat"].fillna(np.inf), table[["ess_bulk", "ess_tail"]].fillna(0).min(axis=1)
    faults = []
    if r_hat.max() > settings.max_r_hat:
        faults.append(f"R-hat is {r_hat.max():.3f} for {r_hat.idxmax()} (limit {settings.max_r_hat:g})")
    if ess.min() < settings.min_ess:
        faults.append(f"ESS is {ess.min():.0f} for {ess.idxmin()} (at least {settings.min_ess} needed)")
    if "diverging" in statistics:
        energy = statistics["energy"]
        bfmi = ((np.diff(energy) ** 2).mean(axis=1) / energy.var(axis=1)).min()
        if statistics["diverging"].any():
            faults.append(f"NUTS diverged in {statistics['diverging'].sum()} draws")
        if not bfmi >= MIN_BFMI:
            faults.append(f"BFMI is {bfmi:.2f} (at least {MIN_BFMI} needed)")
    return faults


def pool_faults(group: pd.DataFrame, settings: BayesSettings) -> list[str]:
    """The chains share their pools, so the pools' own error needs a check that R-hat cannot give."""
    error, limit = group["pool_error"].fillna(0), settings.max_pool_error
    if error.max() <= limit:
        return []
    return [f"the pools leave an error of {error.max():.2f} posterior SDs in {error.idxmax()} (limit {limit:.2g})"]


def convergence_note(
    group: pd.DataFrame, participants: pd.DataFrame, faults: list[str], rounds: int, settings: BayesSettings
) -> Note:
    """The verdict."""
    if faults:
        return Note(
            f"NOT CONVERGED after the budget of {rounds} round{'s' * (rounds > 1)} of sampling: {'; '.join(faults)}. "
            "Do not report these estimates. Raise max_rounds, draws or pool_ess under [bayes] in the settings file, "
            "or fix a parameter that the data do not constrain.",
            is_warning=True,
        )
    table = _all_quantities(group, participants)
    return Note(
        f"Converged in round {rounds} of at most {settings.max_rounds}: R-hat is at most {table['r_hat'].max():.3f} "
        f"and ESS at least {table[['ess_bulk', 'ess_tail']].min(axis=None):.0f} over all {len(table)} quantities "
        f"({settings.chains} chains of {settings.draws} draws)."
    )


def constraint_notes(design: Design, contraction: np.ndarray, group_contraction: np.ndarray) -> list[Note]:
    """Which estimates mostly repeat the prior or the group.

    A contraction is the share of variance that data remove: a participant's own data (participant, d) from what the
    others predict, or all data (coefficient) from the prior.
    """
    notes = []
    vague = [
        each.name
        for each, share in zip(design.coefficients, group_contraction, strict=True)
        if share < MIN_GROUP_CONTRACTION
    ]
    if vague:
        text = f"The data did not constrain {_listed(vague)} for the group: over half of the prior's variance remains."
        notes.append(Note(text, is_warning=True))
    counts = zip(
        design.dimensions,
        (contraction < MIN_CONTRACTION).sum(axis=0),
        np.isfinite(contraction).sum(axis=0),
        strict=True,
    )
    borrowed = [(f"{each.name} ({count} of {total})", 2 * count > total) for each, count, total in counts if count]
    if borrowed:
        text = (
            f"Participants' own data did not constrain {_listed([name for name, _ in borrowed])}. Those estimates "
            f"mostly repeat the {'group' if len(contraction) > 1 else 'prior'}, so do not read them as "
            "individual differences."
        )
        notes.append(Note(text, is_warning=any(most for _, most in borrowed)))
    return notes or [Note("The data constrained every parameter, for the group and for each participant.")]


def effect_notes(design: Design, group: pd.DataFrame) -> list[Note]:
    """Each effect with its interval."""
    names = [each.name for each in design.coefficients if ":" in each.name]
    return [
        Note(
            f"The effect {name} is {row['mean']:.3g} on the unconstrained scale (95% interval {row['hdi_low']:.3g} to "
            f"{row['hdi_high']:.3g}; probability that it is positive {row['p_positive']:.3f})."
        )
        for name, row in group.loc[names].iterrows()
    ]


def describe_priors(design: Design, settings: BayesSettings) -> list[tuple[str, str]]:
    """Each prior in words, in the units of group.tsv."""
    rows = []
    for index, dimension in enumerate(design.dimensions):
        scale, unit = f"on the {dimension.parameter.scale} scale", dimension.by_session.unit
        for each in design.coefficients:
            if each.dimension == index:
                sd = each.prior_sd / (unit * each.by_participant.unit)
                rows.append((each.name, f"normal (mean {each.prior_mean:g}, SD {sd:.3g}) {scale}"))
        size = f"{dimension.spread_scale / unit:.3g}"
        shape = (
            f"median {size}, log-SD {settings.spread_log_sd:g}"
            if settings.spread_prior == "log-normal"
            else f"scale {size}"
        )
        rows.append((f"{dimension.name}_sd", f"{settings.spread_prior} ({shape})"))
    return rows


def _all_quantities(group: pd.DataFrame, participants: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([group, participants.set_axis([f"{name} of {who}" for who, name in participants.index])])


def _listed(names: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
