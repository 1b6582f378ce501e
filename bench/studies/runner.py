"""What every study shares: its command line, seeded replicates through joblib, and the printed table."""

import argparse
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from joblib import Parallel, delayed


def read_options(description: str | None, replicates: int) -> argparse.Namespace:
    """The command line, for `replicate`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--replicates", type=int, default=replicates, help="simulated studies for each row")
    parser.add_argument("--jobs", type=int, default=-1, help="joblib's n_jobs")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def replicate(trial: Callable[..., Any], options: argparse.Namespace, *arguments: Any) -> np.ndarray:
    """Stack `trial(rng, *arguments)`. Each replicate has its own stream, so the number of jobs changes nothing."""
    streams = np.random.default_rng(options.seed).spawn(options.replicates)
    return np.array(Parallel(n_jobs=options.jobs)(delayed(trial)(rng, *arguments) for rng in streams))


def print_table(rows: Iterable[Mapping[str, Any]]) -> None:
    """Print Markdown, each row as it arrives. The first row's keys are the header."""
    for i, row in enumerate(rows):
        if i == 0:
            _print_line(row)
            _print_line(["---"] * len(row))
        _print_line(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row.values())


def _print_line(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
