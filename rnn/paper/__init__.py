"""The experiments, measurements, figures and checklist of "From sequences to schemas"."""
