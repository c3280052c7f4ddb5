"""Set up an environment beside the sources and run the tests: `python3 tests/run.py [--no-torch] [pytest options]`."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TORCH = "torch==2.13.0"


def main(arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("gsr-toolbox needs Python 3.11 or later.")
    folder = ROOT / f".venv-{sys.version_info.major}.{sys.version_info.minor}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(folder, with_pip=True)
    install = [python, "-m", "pip", "install", "--quiet"]
    if "--no-torch" not in arguments:
        subprocess.run([*install, TORCH], check=True)
    subprocess.run([*install, "--editable", f"{ROOT}[test]"], check=True)
    # The tests run on every core already.
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    options = [argument for argument in arguments if argument != "--no-torch"]
    command = [python, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", *options]
    return subprocess.run(command, cwd=ROOT, env=os.environ | threads, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
