"""How often the 95% interval of `effect` covers in studies of 400 from real populations, with a source of other people.

Each effect compares a variable's quartiles, or if it has few values its two commonest. The truth is the effect in the
study's rows by the fit to the whole population. `reported` are the source's variables and `added` is the study's own;
`curve` is that one in s(), against an unpenalised spline in the population.
Pairs of figures are without the source and with it. Needs the `bench` group.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

import borrowfit as bf

from .real_pairs import COX_PAIRS, PAIRS
from .runner import chosen, print_table, read_options, replicate

_ROWS, _MANY = 400, 20


def _settings(values: pd.Series) -> list[dict]:
    ends = values.quantile([0.75, 0.25]) if values.nunique() >= _MANY else values.value_counts().index[:2]
    return [{values.name: end} for end in ends.tolist()]


def _trial(
    rng: np.random.Generator, own: pd.DataFrame, whole: Any, formula: str, source: bf.External, names: list[str]
) -> list:
    study, time = own.sample(_ROWS, replace=True, random_state=rng), own.time.median() if "time" in own else None
    fits, covered = [clone(whole).set_params(formula=formula, external=each).fit(study) for each in (None, source)], []
    for name in names:
        settings = _settings(own[name])
        truth = whole.effect(*settings, data=study, time=time).estimate
        found = [fit.effect(*settings, time=time) for fit in fits]
        covered.append([effect.lower <= truth <= effect.upper for effect in found])
    return covered


def _rows() -> Iterator[dict]:
    options, everything = read_options(__doc__, replicates=200, named=True), []
    for name, load in chosen(PAIRS | COX_PAIRS, options):
        pair = load()
        source = pair.source()
        names = [word for word in f"{pair.formula.partition('~')[2]} {pair.extra}".split() if word in pair.own]
        whole = pair.model().fit(pair.own)
        rates = replicate(_trial, options, pair.own, whole, whole.formula, source, names).mean(axis=0)
        found = [
            ("added" if term == pair.extra else "reported", *rate) for term, rate in zip(names, rates, strict=True)
        ]
        if pair.extra in names and pair.own[pair.extra].nunique() >= _MANY:
            whole, curve = pair.model(f"ns({pair.extra}, df=5)").fit(pair.own), pair.model(f"s({pair.extra})").formula
            rates = replicate(_trial, options, pair.own, whole, curve, source, [pair.extra]).mean(axis=0)
            found.append(("curve", *rates[0]))
        everything += found
        yield _row(name, found, "mean")
    yield from (_row(statistic, everything, statistic) for statistic in ("mean", "min", "max", "count"))


def _row(name: str, found: list[tuple], statistic: str) -> dict:
    rates = pd.DataFrame(found, columns=["kind", "alone", "both"]).groupby("kind").agg(statistic)
    cells = {kind: f"{alone:.3g}, {both:.3g}" for kind, alone, both in rates.itertuples()}
    return {"pairs": name} | {kind: cells.get(kind, "") for kind in ("reported", "added", "curve")}


if __name__ == "__main__":
    print_table(_rows())
