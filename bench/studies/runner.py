"""What every study shares: its command line, seeded replicates through joblib, and the printed table."""

import argparse
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
from joblib import Parallel, delayed, parallel_config

import borrowfit as bf


def read_options(description: str | None, replicates: int, named: bool = False) -> argparse.Namespace:
    """The command line, for `replicate` and, if the rows are `named`, for `chosen`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--replicates", type=int, default=replicates, help="simulated studies for each row")
    parser.add_argument("--jobs", type=int, default=-1, help="joblib's n_jobs")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler, to run on its cluster")
    parser.add_argument("--seed", type=int, default=0)
    if named:
        parser.add_argument("--only", default="", help="a regular expression for the names of the rows to run")
    return parser.parse_args()


def chosen(rows: Mapping[str, Any], options: argparse.Namespace) -> list[tuple[str, Any]]:
    return [(name, row) for name, row in rows.items() if re.search(options.only, name)]


def replicate(trial: Callable[..., Any], options: argparse.Namespace, *arguments: Any) -> np.ndarray:
    """Stack `trial(rng, *arguments)`. Each replicate has its own stream, so the number of jobs changes nothing."""
    streams = np.random.default_rng(options.seed).spawn(options.replicates)
    with _cluster(options.scheduler) if options.scheduler else nullcontext():
        return np.array(Parallel(n_jobs=options.jobs)(delayed(_quietly)(trial, rng, *arguments) for rng in streams))


@contextmanager
def _cluster(scheduler: str) -> Iterator[None]:
    from distributed import Client

    with Client(scheduler), parallel_config(backend="dask"):
        yield


def _quietly(trial: Callable[..., Any], *arguments: Any) -> Any:
    # Even correct values are released in one replicate of a hundred.
    with warnings.catch_warnings(action="ignore", category=bf.ConflictWarning):
        return trial(*arguments)


def print_table(rows: Iterable[Mapping[str, Any]]) -> None:
    """Print Markdown, each row as it arrives. The first row's keys are the header."""
    for i, row in enumerate(rows):
        if i == 0:
            _print_line(row)
            _print_line(["---"] * len(row))
        _print_line(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row.values())


def _print_line(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
