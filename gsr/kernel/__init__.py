"""The compiled machinery that runs any model: SIMD numbers, the trial loop and the choice rule."""
