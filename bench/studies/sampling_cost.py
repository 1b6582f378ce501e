"""The time of a logistic fit to a million rows with weights and clusters, over that of the plain fit."""

import time
from collections.abc import Iterator

import numpy as np

import borrowfit as bf

from .runner import print_table, read_options
from .samples import OURS, THEIRS, people

N = 1_000_000
DESIGNS = {
    "plain": {},
    "weights": {"weights": "w"},
    "30 clusters": {"cluster": "clinic"},
    "weights, 30 clusters": {"weights": "w", "cluster": "clinic"},
    "weights, 200,000 clusters": {"weights": "w", "cluster": "family"},
    "weights, 20 strata of 30 clusters": {"weights": "w", "cluster": "clinic", "strata": "region"},
}


def _rows() -> Iterator[dict]:
    options = read_options(__doc__, replicates=7)
    rng, counts = np.random.default_rng(options.seed), {"clinic": 30, "family": N // 5, "region": 20}
    groups = {name: rng.integers(count, size=N) for name, count in counts.items()}
    noise = {name: rng.normal(size=N) for name in "abc"}
    rows = people(rng, N, "binomial").assign(w=rng.uniform(1, 5, N), **groups, **noise)
    sources = {
        "no source": None,
        "a source": bf.External.from_data(THEIRS, people(rng, N, "binomial"), family="binomial"),
    }

    def seconds(source: bf.External | None, design: dict) -> float:
        model, start = (
            bf.CMLRegressor(f"{OURS} + a + b + c", family="binomial", external=source, **design),
            time.perf_counter(),
        )
        model.fit(rows)
        return time.perf_counter() - start

    rounds = [[[seconds(s, d) for s in sources.values()] for d in DESIGNS.values()] for _ in range(options.replicates)]
    best = np.min(rounds, axis=0)
    for name, ratios in zip(DESIGNS, best / best[0], strict=True):
        yield {"design": name, **dict(zip(sources, ratios, strict=True))}


if __name__ == "__main__":
    print_table(_rows())
