"""`gsr report`."""

from pathlib import Path
from typing import Annotated

import typer

from gsr_app.commands import options


def report(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="An output folder, or a folder of them.")],
) -> None:
    """Write DIR/report.html: one self-contained page for whatever DIR holds."""
    import gsr_app

    options.show(gsr_app.report(directory))
