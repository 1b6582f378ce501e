"""The arguments of `External` from our own fit to individual rows."""

from typing import Any

import numpy as np

from borrowfit._data import DesignSpec, as_table, offset_of, parse_formula, read_sample
from borrowfit._models.glm import fit_glm, get_family
from borrowfit._native import using_threads


def summarise_rows(
    formula: str, data: Any, family: str, link: str | None, design: str, event: Any, missing: str
) -> dict[str, Any]:
    model, distribution = parse_formula(formula, external=True), get_family(family, link)
    if model.response is None:
        raise ValueError(f"The formula must name the response, as in 'y ~ {formula.lstrip('~ ')}'.")
    sample = read_sample(model, as_table(data), missing=missing, event=event)
    distribution.check_response(sample.y, model.response.name)
    spec = DesignSpec.learn(model, sample.table)
    with using_threads(None):
        x, offset = spec.matrix(sample.table, "F"), offset_of(model, sample.table)
        fit = fit_glm(x, sample.y, distribution, spec.names, offset=offset, sandwich=True)
    coef = dict(zip(spec.names, fit.coef, strict=True))
    counts = counts_of(sample.y, np.ones(len(sample.y)), design)
    fitted = {"formula": formula, "family": family, "link": link, "event": sample.labels and sample.labels[1]}
    return {"coef": coef, "cov": fit.cov, **fitted, **counts}


def counts_of(y: np.ndarray, frequencies: np.ndarray, design: str) -> dict[str, Any]:
    counts = {"design": design, "n": float(frequencies.sum())}
    if design == "case-control":
        counts |= {"cases": float(frequencies @ y), "controls": float(frequencies @ (1 - y))}
    return counts
