"""The `[bayes]` table of a settings file."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat


class BayesSettings(BaseModel):
    """Effects, priors and sampling effort of a hierarchical fit.

    The prior on a group mean is the one that the model declares for the parameter.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    effects: list[str] = Field(default=[], description="Formulas such as 'omega_prev ~ group + session'.")

    spread_prior: Literal["log-normal", "half-normal"] = Field(
        default="log-normal", description="Family for group SDs."
    )
    spread_scale: PositiveFloat = Field(default=0.5, description="The log-normal's median, or the half-normal's scale.")
    spread_scales: dict[str, PositiveFloat] = Field(default={}, description="The same for single parameters.")
    spread_log_sd: PositiveFloat = Field(default=0.5, description="The log-normal's SD on the log scale.")
    effect_sd: PositiveFloat = Field(default=1.0, description="SD of the normal prior on effects.")
    effect_sds: dict[str, PositiveFloat] = Field(
        default={}, description="The same for the effects on single parameters."
    )

    chains: int = Field(default=4, ge=2, le=64)
    draws: int = Field(default=1000, ge=50, le=100_000, description="Draws kept per chain.")
    max_r_hat: float = Field(default=1.01, gt=1, description="Largest R-hat that passes.")
    min_ess: int = Field(default=400, ge=10, description="Smallest bulk and tail ESS that passes.")
    max_pool_error: PositiveFloat = Field(
        default=0.1, description="Largest error from the pools that passes, in posterior SDs."
    )
    max_rounds: int = Field(default=5, ge=1, le=12, description="The budget: each further round does twice the work.")
    sampler: Literal["auto", "metropolis", "nuts"] = "auto"
    pool_ess: int = Field(default=1500, ge=100, le=50_000, description="Effective size of each participant's pool.")
    trialwise_draws: int = Field(default=256, ge=2, description="Draws behind trialwise means and SDs.")
