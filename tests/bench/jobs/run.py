"""Times one table of jobs as a user's program would run them, and prints a JSON line for each.

Use `./dev bench`, which gives it the peers and the engine.
"""

import argparse
import importlib
import json
import os
import re
import tempfile
import warnings
from pathlib import Path

THREADS = 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "table", choices=["images", "interfaces", "labels", "models", "stats", "whole"]
    )
    parser.add_argument("--only", default="", help="a pattern that a job's name must have")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    for library in (
        "TENFOLD_THREADS",
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "POLARS_MAX_THREADS",
        "NUMBA_NUM_THREADS",
        "DASK_NUM_WORKERS",
    ):
        os.environ[library] = str(THREADS)
    warnings.simplefilter("ignore", RuntimeWarning)  # Peers warn of cells that are all NaN.
    with tempfile.TemporaryDirectory() as directory:
        for job in importlib.import_module(arguments.table).jobs(Path(directory)):
            if re.search(arguments.only, job.name):
                print(json.dumps(job.measure(not arguments.no_peers)), flush=True)


if __name__ == "__main__":
    main()
