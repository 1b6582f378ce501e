"""How often the 95% interval of `effect` covers, for every estimator.

Each three figures are without a source; with one that has `same_population`; and with one under the defaults, whose
people differ at random by about one of the study's standard errors in each term. In the rows called "alike" they do
not differ, and the defaults allow for a difference that is not there.

The truth is the effect in the study's own rows, which the interval takes as fixed; for a case-control sample and for
imputed frames it is that in the population. `treatment` compares two levels as a difference, `ratio` the same as a
ratio, and `dose` a dose of 2 with one of 0.5. `width` is the first interval's with each source over that without. The
source reports age and treatment, and omits the dose but for the rows called "reported".
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import borrowfit as bf

from .runner import chosen, print_table, read_options, replicate

_SOURCE_ROWS, _CLUSTERS, _TIME, _IMPUTATIONS = 10_000, 30, 0.5, 5
_TREATMENT, _DOSE = ({"treated": 1}, {"treated": 0}), ({"dose": 2.0}, {"dose": 0.5})
_QUESTIONS = {"treatment": (*_TREATMENT, "difference"), "ratio": (*_TREATMENT, "ratio"), "dose": (*_DOSE, "difference")}
_LEVELS = {"gaussian": 4.0, "binomial": -0.7, "poisson": 0.0, "gamma": 0.0, "cox": 0.0}
_INFORMATION = {"gaussian": 1.0, "binomial": 0.22, "poisson": 1.4, "gamma": 2.0, "cox": 0.55}  # In a row, roughly.


@dataclass(frozen=True)
class Design:
    family: str
    terms: str = "age + treated + log(dose)"
    options: dict[str, Any] = field(default_factory=dict)
    kernel: bool = False
    n: int = 400
    imputed: bool = False
    ripple: float = 0.0  # A pattern that no sum of curves has.
    doubt: float = 1.0  # How far the third source's people differ, in standard errors.
    reported: str = ""  # The source's further terms.
    moved: tuple[float, ...] = (0, 0, 0)  # In the level, age and treatment.

    def predictor(self, rows: pd.DataFrame, **setting: float) -> np.ndarray:
        names = ("age", "treated", "dose", "site", "exposure")
        age, treated, dose, site, exposure = (setting.get(name, rows[name].to_numpy()) for name in names)
        eta = _LEVELS[self.family] + 0.6 * age + 0.5 * treated + 0.35 * np.log(dose)
        eta += self.moved[0] + self.moved[1] * age + self.moved[2] * (treated - 0.5)
        eta += self.ripple * np.sin(5 * age * np.log(dose) + 3 * age)
        return eta + 0.4 * site * ("strata" in self.terms) + 0.3 * exposure * ("offset" in self.terms)

    def mean(self, rows: pd.DataFrame, **setting: float) -> np.ndarray:
        eta = self.predictor(rows, **setting)
        if self.family == "cox":
            return -np.expm1(-_TIME * np.exp(eta))
        return eta if self.family == "gaussian" else expit(eta) if self.family == "binomial" else np.exp(eta)

    def people(self, rng: np.random.Generator, n: int, clusters: int = _CLUSTERS) -> pd.DataFrame:
        age, centre, noise = rng.uniform(-1, 1, n), rng.integers(0, clusters, n), rng.normal(size=n)
        rows = pd.DataFrame(
            {"age": age, "centre": centre, "site": rng.integers(0, 3, n), "exposure": rng.normal(size=n)}
        )
        rows["treated"] = rng.binomial(1, expit(0.7 * age))
        rows["dose"] = np.exp(0.3 * age + 0.6 * rng.normal(size=n))
        if "cluster" in self.options:  # Centres differ in their level and in what the treatment does.
            noise = 0.8 * noise + 0.6 * rng.normal(size=(clusters, 2))[centre, rows.treated]
        if self.family == "cox":
            onset, end = rng.exponential(np.exp(-self.predictor(rows))), rng.exponential(1.0, n)
            return rows.assign(time=np.minimum(onset, end), y=1 * (onset < end))
        mean = self.mean(rows)
        if self.family == "gaussian":
            return rows.assign(y=mean + noise)
        if self.family == "gamma":
            return rows.assign(y=mean * rng.gamma(2, 1 / 2, n))
        return rows.assign(y=rng.poisson(mean) if self.family == "poisson" else rng.binomial(1, mean))

    def elsewhere(self, rng: np.random.Generator) -> Design:
        errors = 1 / np.sqrt(self.n * _INFORMATION[self.family] * np.array([1, 1 / 3, 1 / 4]))
        return replace(self, moved=tuple(rng.normal(0, self.doubt * errors)))

    def sample(self, rng: np.random.Generator) -> pd.DataFrame:
        """With weights or a case-control design, the chance of being drawn follows the response."""
        if not self.options.keys() & {"weights", "design"}:
            return self.people(rng, self.n).assign(w=1.0)
        rows = self.people(rng, 10 * self.n)
        chance = np.where(rows.y > rows.y.mean(), 3.0, 1.0)
        chance *= self.n / chance.sum()
        return rows.assign(w=1 / chance)[rng.random(len(rows)) < chance]

    def model(self, source: bf.External | None, prevalence: float) -> Any:
        formula, options = f"{self.response} ~ {self.terms}", dict(self.options)
        if self.kernel:
            borrows = source is not None or "method" in options
            return (
                bf.CKRegressor(formula, external=source, **options)
                if borrows
                else bf.KernelRegressor(formula, **options)
            )
        if self.family == "cox":
            return bf.CoxRegressor(formula, external=source, **options)
        if "design" in options and source is None:
            options["prevalence"] = prevalence
        return bf.CMLRegressor(formula, family=self.family, external=source, **options)

    @property
    def response(self) -> str:
        return "Surv(time, y)" if self.family == "cox" else "y"


def _kernel(family: str, n: int = 400, ripple: float = 0.0, imputed: bool = False, **options: Any) -> Design:
    return Design(family, "age + treated + dose", options, True, n, imputed, ripple)


_SMOOTH, _CLUSTERED, _WEIGHTED = "age + treated + s(dose)", {"cluster": "centre"}, {"weights": "w"}
_DESIGNS = {family: Design(family) for family in _LEVELS} | {
    "gaussian, alike": Design("gaussian", doubt=0),
    "binomial, 100 rows": Design("binomial", n=100),
    "poisson, offset": Design("poisson", "age + treated + log(dose) + offset(0.3 * exposure)"),
    "gaussian, 30 clusters": Design("gaussian", options=_CLUSTERED, n=900),
    "binomial, weights": Design("binomial", options=_WEIGHTED),
    "binomial, case-control": Design("binomial", options={"design": "case-control"}),
    "cox, strata": Design("cox", "age + treated + log(dose) + strata(site)"),
    "cox, weights": Design("cox", options=_WEIGHTED),
    "s(), gaussian": Design("gaussian", _SMOOTH),
    "s(), binomial": Design("binomial", _SMOOTH),
    "s(), poisson": Design("poisson", _SMOOTH),
    "s(), cox": Design("cox", _SMOOTH),
    "s(), 30 clusters": Design("gaussian", _SMOOTH, _CLUSTERED, n=900),
    "s(), weights": Design("binomial", _SMOOTH, _WEIGHTED),
    "s(), case-control": Design("binomial", _SMOOTH, {"design": "case-control"}),
    "s(), reported, poisson": Design("poisson", _SMOOTH, reported=" + log(dose)"),
    "s(), reported, cox": Design("cox", _SMOOTH, reported=" + log(dose)"),
    "s(), pool": Design("gaussian", _SMOOTH, imputed=True),
    "pool, gaussian": Design("gaussian", imputed=True),
    "kernel, gaussian": _kernel("gaussian"),
    "kernel, binomial": _kernel("binomial"),
    "kernel, poisson": _kernel("poisson"),
    "kernel, a ripple": _kernel("gaussian", ripple=1.0),
    "kernel, 30 clusters": _kernel("gaussian", 900, **_CLUSTERED),
    "kernel, weights": _kernel("binomial", **_WEIGHTED),
    "one smoother, gaussian": _kernel("gaussian", bandwidth="cv"),
    "one smoother, binomial": _kernel("binomial", bandwidth="cv"),
    "one smoother, 30 clusters": _kernel("gaussian", 900, bandwidth="cv", **_CLUSTERED),
    "one smoother, weights": _kernel("gaussian", bandwidth="cv", **_WEIGHTED),
    "two-step, alike": replace(_kernel("gaussian", method="two-step"), doubt=0),
}


def _imputed(rng: np.random.Generator, rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """A third of the doses go missing, and are drawn from a normal regression's posterior."""
    lost = rng.random(len(rows)) < 1 / 3
    x, logs = np.column_stack([np.ones(len(rows)), rows[["age", "treated", "y"]]]), np.log(rows.dose.to_numpy())
    coef, (squares,), *_ = np.linalg.lstsq(x[~lost], logs[~lost])
    root = np.linalg.cholesky(np.linalg.inv(x[~lost].T @ x[~lost]))
    for _ in range(_IMPUTATIONS):
        spread = np.sqrt(squares / rng.chisquare(np.count_nonzero(~lost) - len(coef)))
        drawn = x @ (coef + spread * root @ rng.normal(size=len(coef))) + spread * rng.normal(size=len(rows))
        yield rows.assign(dose=np.exp(np.where(lost, drawn, logs)))


def _trial(rng: np.random.Generator, design: Design) -> np.ndarray:
    rows, theirs = design.sample(rng), design.people(rng, _SOURCE_ROWS, _SOURCE_ROWS).assign(w=1.0)
    published = f"{design.response} ~ age + treated{design.reported}"
    others = design.elsewhere(rng).people(rng, _SOURCE_ROWS, _SOURCE_ROWS)
    sources = [
        bf.External.from_data(published, frame, family=design.family, same_population=frame is theirs)
        for frame in (theirs, others)
    ]
    people = theirs if "design" in design.options or design.imputed else rows
    frames = list(_imputed(rng, rows)) if design.imputed else [rows]
    results, prevalence = [], design.mean(theirs).mean()
    for external in (None, *sources):
        with warnings.catch_warnings(action="ignore", category=bf.BandwidthWarning):
            fits = [design.model(external, prevalence).fit(frame) for frame in frames]
        model, covered, widths = bf.pool(fits) if design.imputed else fits[0], [], []
        for *settings, scale in _QUESTIONS.values():
            first, second = (np.average(design.mean(people, **each), weights=people.w) for each in settings)
            found = model.effect(*settings, scale, time=_TIME if design.family == "cox" else None)
            covered.append(found.lower <= (first / second if scale == "ratio" else first - second) <= found.upper)
            widths.append(found.upper - found.lower)
        results.append([*covered, widths[0]])
    return np.array(results)


def _rows() -> Iterator[dict]:
    options = read_options(__doc__, replicates=1000, named=True)
    for name, design in chosen(_DESIGNS, options):
        *rates, width = replicate(_trial, options, design).mean(axis=0).T
        cells = {key: _listed(rate) for key, rate in zip(_QUESTIONS, rates, strict=True)}
        yield {"design": name, **cells, "width": _listed(width[1:] / width[0])}


def _listed(values: np.ndarray) -> str:
    return ", ".join(f"{value:.3f}" for value in values)


if __name__ == "__main__":
    print_table(_rows())
