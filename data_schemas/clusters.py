"""Dask as the backend of `run_tasks`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from .errors import InputError

CONNECT_SECONDS = 10
FEWEST_SLOTS = 256


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send the tasks started inside this block to a Dask cluster; `None` keeps them on this machine.

    `address` is a scheduler's address ("tcp://host:8786"), its scheduler file, or "slurm:KEY=VALUE,...", which
    submits `jobs` SLURM jobs with any other keys passed to `dask_jobqueue.SLURMCluster`.
    """
    if address is None:
        yield
        return
    import joblib

    with ExitStack() as stack:
        try:
            client = _connect(address, stack)
        except ImportError as error:
            raise InputError(f"--cluster needs {error.name}. Install gsr-toolbox with its [cluster] extra.") from None
        stack.enter_context(joblib.parallel_config(_backend(client), n_jobs=-1))
        yield


def _backend(client: Any) -> Any:
    from joblib._dask import DaskDistributedBackend

    class GrowingCluster(DaskDistributedBackend):
        """joblib counts the workers once, but a queue grants them over time. With one it would run the tasks here."""

        def effective_n_jobs(self, n_jobs: int) -> int:
            return max(super().effective_n_jobs(n_jobs), FEWEST_SLOTS)

    return GrowingCluster(client=client, wait_for_workers_timeout=0)


def _connect(address: str, stack: ExitStack) -> Any:
    from distributed import Client

    if address.partition(":")[0] == "slurm":
        return stack.enter_context(Client(_submit_slurm_jobs(address.partition(":")[2], stack)))
    if Path(address).is_file():
        target = {"scheduler_file": address}
    elif ":" in address:
        target = {"address": address}
    else:
        raise InputError(f"--cluster {address!r} is no scheduler file, tcp://HOST:PORT or slurm:KEY=VALUE,...")
    try:
        return stack.enter_context(Client(**target, timeout=CONNECT_SECONDS))
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r} ({error}). Start one, or drop --cluster.") from None


def _submit_slurm_jobs(text: str, stack: ExitStack) -> Any:
    from dask_jobqueue import SLURMCluster

    options: dict[str, Any] = {"jobs": 1}
    for item in filter(None, text.split(",")):
        key, _, value = (part.strip() for part in item.partition("="))
        if not value:
            raise InputError(f"--cluster slurm: takes KEY=VALUE items, such as cores=8, but got {item!r}.")
        options[key] = int(value) if value.isdecimal() else value
    jobs = options.pop("jobs")
    if not {"cores", "memory"} <= options.keys():
        raise InputError(
            "--cluster slurm: needs the cores and memory of one job, as in slurm:jobs=4,cores=8,memory=16GB"
        )
    # A process per core suits Python code, and a login node is no place for an open dashboard.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"processes": options["cores"], "scheduler_options": scheduler} | options
    try:
        slurm = stack.enter_context(SLURMCluster(**options))
        slurm.scale(jobs=jobs)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"SLURM jobs cannot start with {text!r}: {error}") from None
    return slurm
