"""`gsr demo`."""

from gsr_app.commands import options


def demo(
    out: options.Out, seed: options.Seed = 0, jobs: options.Jobs = -1, overwrite: options.Overwrite = False
) -> None:
    """Run the whole chain on a small simulated study, ending in OUT/report.html."""
    import gsr_app

    options.show(gsr_app.demo(out, seed=seed, jobs=jobs, overwrite=overwrite))
