"""The group level as a PyMC model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .design import Design
from .libraries import Op, interpreted, pm, pt, pytensor
from .marginals import Pooled
from .reweighting import Reweighter
from .settings import BayesSettings


class GroupModel:
    """Normal priors on the coefficients, and log-normal or half-normal ones on the spreads."""

    def __init__(self, design: Design, settings: BayesSettings) -> None:
        self.design, self.settings = design, settings
        with interpreted():
            self.model = self.build()
            coefficients, log_spreads = pt.matrix("coefficients"), pt.matrix("log_spreads")
            on_coefficients = pm.logp(self.model["coefficients"], coefficients).sum(axis=1)
            on_log_spreads = (pm.logp(self.model["spreads"], pt.exp(log_spreads)) + log_spreads).sum(axis=1)
            self.log_coefficient_prior = pytensor.function([coefficients], on_coefficients)
            self.log_spread_prior = pytensor.function([log_spreads], on_log_spreads)

    def build(self, likelihood: Pooled | None = None) -> Any:
        """The model; without `likelihood` it holds the priors, for a step method that brings its own estimate."""
        scales = np.array([dimension.spread_scale for dimension in self.design.dimensions])
        with pm.Model(model=None, check_bounds=False) as model:
            coefficients = pm.Normal("coefficients", self.design.prior_means, self.design.prior_sds)
            if self.settings.spread_prior == "log-normal":
                spreads = pm.LogNormal("spreads", np.log(scales), self.settings.spread_log_sd)
            else:
                spreads = pm.HalfNormal("spreads", scales)
            if likelihood:
                pm.Potential("choices", PooledLikelihood(likelihood)(coefficients, spreads)[0])
        return model

    def log_prior(self, points: np.ndarray) -> np.ndarray:
        """The log density of group-level points (n, coefficients + log spreads)."""
        coefficients, log_spreads = self.design.split(points)
        return self.log_coefficient_prior(coefficients) + self.log_spread_prior(log_spreads)

    def prior_draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Group-level points from the prior."""
        with interpreted():
            variables = [self.model[name] for name in ("coefficients", "spreads")]
            many = [pm.distributions.shape_utils.change_dist_size(each, count, expand=True) for each in variables]
            coefficients, spreads = pm.draw(many, random_seed=rng)
        return np.hstack([coefficients, np.log(spreads)])


class PooledLikelihood(Op):
    """The summed marginal log-likelihood, with its gradients as further outputs."""

    itypes = (pt.dvector, pt.dvector)
    otypes = (pt.dscalar, pt.dvector, pt.dvector)

    def __init__(self, pooled: Pooled) -> None:
        self.matrix = pooled.cohort.design.matrix
        self.reweighters = [Reweighter(pool) for pool in pooled.pools]
        self.centres = np.array([each.centre for each in self.reweighters])
        self.powers = [np.vstack([each.points, each.points**2]) for each in self.reweighters]

    def perform(self, node: Any, inputs: Sequence[np.ndarray], outputs: Sequence[list]) -> None:
        coefficients, spreads = inputs
        means, total, moments = self.matrix @ coefficients, 0.0, []
        with np.errstate(all="ignore"):  # NUTS treats a non-finite value as a divergence.
            for reweighter, powers, mean in zip(self.reweighters, self.powers, means, strict=True):
                log_likelihood, weights = reweighter.posterior(mean, spreads)
                total += log_likelihood
                moments.append(powers @ weights)
            first, second = np.split(np.array(moments, float), 2, axis=1)
            means -= self.centres
            outputs[0][0] = np.asarray(total)
            outputs[1][0] = np.tensordot((first - means) / spreads**2, self.matrix)
            outputs[2][0] = ((second - means * (2 * first - means)) / spreads**2 - 1).sum(axis=0) / spreads

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list:
        return [cotangents[0] * gradient for gradient in outputs[1:]]

    def L_op(self, inputs: Any, outputs: Any, cotangents: Any) -> list:
        """PyMC 5's name for `pullback`."""
        return self.pullback(inputs, outputs, cotangents)
