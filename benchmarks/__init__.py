"""Timings beside their baselines, and studies too long for the tests."""
