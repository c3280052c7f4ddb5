"""Regressors in the formats of other fMRI packages. All hold the same scaled values and unshifted times."""
