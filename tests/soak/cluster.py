"""A study on Dask, while its workers are killed."""

import shutil
import time
from contextlib import ExitStack

from distributed import Client
from projects import edit, free_port

from soak.pipeline import undisturbed
from soak.processes import Process, assert_same_files

STUDY = "sh", "stage.sh", "study", "negative_sampling"
QUIET = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
KILLS_A_RUN = 2  # Dask gives up on a task that has lost more than three workers


def soak(folder, kills, rng):
    local = shutil.copytree(undisturbed(folder.parent)[0], folder / "local")
    project, port, done = shutil.copytree(local, folder / "spread"), free_port(), 0
    edit(project / "params.yaml", {"compute.scheduler": (address := f"tcp://127.0.0.1:{port}")})
    Process(local, folder / "local.log", *STUDY).succeed()
    with ExitStack() as stack:

        def dask(name, *arguments):
            command = "dask", *arguments, *QUIET
            return stack.enter_context(Process(folder, folder / f"{name}.log", *command))

        dask("scheduler", "scheduler", "--port", port)
        options = "worker", address, "--nthreads", 1, "--no-nanny"
        workers = [dask(f"worker{k}", *options) for k in (0, 1)]
        client = stack.enter_context(Client(address, timeout=120))
        while done < kills:
            client.wait_for_workers(2, 120)
            study = stack.enter_context(Process(project, folder / "spread.log", *STUDY))
            for _ in range(min(KILLS_A_RUN, kills - done)):
                busy = study.until(lambda: [*map(bool, client.processing().values())] == [True] * 2)
                time.sleep(rng.uniform(0, 0.5))
                if busy and any(client.processing().values()):
                    done += (victim := rng.choice(workers)).kill()
                    victim.start()
                    victim.hear("Registered to")
            study.succeed()
            assert_same_files(project / "reports", local / "reports")
    return f"{done} kills of busy workers; the study's files equal a local run's"
