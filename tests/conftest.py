import io
import os
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep cached ROI series out of the user's cache folder."""
    os.environ["GSR_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared_data():
    """Real public data and reference values, kept beside the repository because of their licences."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"the reference data are not in {folder}")
    return folder


@pytest.fixture(scope="session")
def run_gsr():
    """Run the command in this process; gives its exit status and all that it printed."""
    from gsr_app.cli import main

    def run(*arguments):
        printed = io.StringIO()
        with redirect_stdout(printed), redirect_stderr(printed), pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, printed.getvalue()

    return run
