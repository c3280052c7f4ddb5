"""Sample the group level until the diagnostics pass or the budget is spent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from .chains import Chains, run_metropolis, run_nuts, weigh
from .cohort import Cohort
from .diagnostics import summarise
from .exploration import build_pools
from .group_model import GroupModel
from .group_proposal import GroupProposal, Tuning, tune
from .marginals import Fresh, Pooled
from .pool import PARTS, Pool
from .posterior import participant_values
from .surrogate import Surrogate
from .verdict import mixing_faults, pool_faults

HOPELESS_VARIANCE = 0.2  # Per participant: a pool worth five points where the posterior lies.
POOL_DOUBLINGS = 3
MAX_PARTICLES = 128
FRESH_VARIANCE = 0.6
EFFECTIVE_PROPOSALS_PER_DRAW = 0.9
MAX_STEPS_PER_DRAW = 16
NUTS_BELOW_EFFICIENCY = 0.04


class Run(NamedTuple):
    """The last round of sampling."""

    chains: Chains
    group: pd.DataFrame
    participants: pd.DataFrame  # A row per participant and dimension that acts on their data.
    estimate: Pooled | Fresh
    pools: Sequence[Pool]
    surrogate: Surrogate
    rounds: int

    @property
    def route(self) -> str:
        if isinstance(self.estimate, Fresh):
            return "pseudo-marginal Metropolis"
        return f"{'NUTS' if 'diverging' in self.chains.statistics else 'Metropolis'} on importance pools"


@dataclass(frozen=True)
class Sampler:
    cohort: Cohort
    group: GroupModel
    rng: np.random.Generator

    def run(self) -> Run:
        settings = self.group.settings
        pools, surrogate = build_pools(self.cohort, self.group.log_spread_prior, settings.pool_ess)
        estimate, tuning = self._settled(Pooled(self.cohort, pools), surrogate)
        effort = 1
        for rounds in range(1, settings.max_rounds + 1):
            chains = self._chains(estimate, tuning, effort)
            group, participants = self._summaries(chains)
            unmixed, coarse = (
                mixing_faults(group, participants, chains.statistics, settings),
                pool_faults(group, settings),
            )
            if rounds == settings.max_rounds or not (unmixed or coarse):
                break
            if coarse:
                estimate = estimate.refined(tuning.points, tuning.variances)
            if unmixed:
                effort *= 2
            tuning = self._tuned(tuning.proposal.refitted(chains.proposed, chains.log_weights), estimate, effort)
        pools = list(estimate.pools) if isinstance(estimate, Pooled) else pools
        return Run(chains, group, participants, estimate, pools, surrogate, rounds)

    def _settled(self, pooled: Pooled, surrogate: Surrogate) -> tuple[Pooled | Fresh, Tuning]:
        """An estimate of the likelihood that is precise where the posterior lies, and a proposal tuned to it."""
        proposal, n = GroupProposal.around(surrogate), len(self.cohort)
        tolerance = max(0.1, 2 * n / self.group.settings.pool_ess)
        if np.median(weigh(self.group, proposal, pooled, 128, self.rng).marginals.variance) < HOPELESS_VARIANCE:
            for doublings_left in range(POOL_DOUBLINGS, -1, -1):
                tuning = self._tuned(proposal, pooled)
                if tuning.variances.sum() <= tolerance:
                    return pooled, tuning
                if tuning.variances.sum() > tolerance * 2**doublings_left:
                    break
                proposal, pooled = tuning.proposal, pooled.refined(tuning.points, tuning.variances)

        fresh, proposal = Fresh(self.cohort, surrogate), GroupProposal.around(surrogate)
        while fresh.particles < MAX_PARTICLES:
            trial = weigh(self.group, proposal, fresh, 64, self.rng)
            variances = np.median(trial.marginals.variance, axis=0)
            if variances.sum() <= min(FRESH_VARIANCE, n * 0.15):
                break
            fresh = fresh.refined(trial.points, variances)
        return fresh, self._tuned(proposal, fresh)

    def _tuned(self, proposal: GroupProposal, estimate: Pooled | Fresh, effort: int = 1) -> Tuning:
        return tune(proposal, estimate, self.group.log_prior, self.rng, effort=min(effort, 4))

    def _chains(self, estimate: Pooled | Fresh, tuning: Tuning, effort: int) -> Chains:
        choice = self.group.settings.sampler
        # NUTS needs a smooth likelihood, which only the pools give.
        if isinstance(estimate, Pooled):
            if choice == "nuts":
                return run_nuts(self.group, tuning, estimate, effort, self.rng)
            if choice == "auto" and tuning.efficiency < NUTS_BELOW_EFFICIENCY * effort:
                return run_nuts(self.group, tuning, estimate, max(1, effort // 4), self.rng)
        steps = min(int(np.ceil(EFFECTIVE_PROPOSALS_PER_DRAW / tuning.efficiency)), MAX_STEPS_PER_DRAW)
        return run_metropolis(self.group, tuning.proposal, estimate, steps * effort, self.rng)

    def _summaries(self, chains: Chains) -> tuple[pd.DataFrame, pd.DataFrame]:
        design, shape = self.cohort.design, (self.group.settings.chains, self.group.settings.draws, -1)
        quantities = design.group_quantities(chains.points)
        draws = np.column_stack(list(quantities.values()))
        group = summarise(draws.reshape(shape)).set_axis(pd.Index(list(quantities), name="parameter"))
        # To first order, a change in the log-likelihood moves a posterior mean by its covariance with that change.
        with np.errstate(invalid="ignore"):
            shifts = ((draws - draws.mean(axis=0)) / draws.std(axis=0)).T @ chains.marginals.deviation / len(draws)
        group["pool_error"] = np.sqrt((shifts**2).mean(axis=1) / (PARTS - 1))

        values = participant_values(self.cohort, chains.marginals.x)
        acting = ~np.isnan(values[0])
        names = [dimension.name for dimension in design.dimensions]
        index = pd.MultiIndex.from_product([design.participant_ids, names], names=["participant_id", "parameter"])
        return group, summarise(values[:, acting].reshape(shape)).set_axis(index[acting.ravel()])
