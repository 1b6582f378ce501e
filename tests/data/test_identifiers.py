import numpy as np
import pandas as pd
import pytest

import borrowfit as bf
from borrowfit._data import identifiers


def rows(n, n_levels):
    rng = np.random.default_rng(0)
    group = np.arange(n) % n_levels
    return pd.DataFrame({"x": rng.normal(size=n), "id": [f"P{i}" for i in group], "y": rng.normal(size=n)})


FITS = {
    "kernel": lambda formula, data: bf.KernelRegressor(formula, bandwidth=0.5).fit(data),
    "cml": lambda formula, data: bf.CMLRegressor(formula).fit(data),
    "from_data": bf.External.from_data,
}
PEOPLE = rows(20_000, 19_000)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("term", ["id", "category", "C(number)"])
def test_an_identifier_is_refused_by_name(fit, term):
    data = PEOPLE.assign(category=PEOPLE.id.astype("category"), number=PEOPLE.index)
    with pytest.raises(ValueError, match=r"(id|category|number\)?)' has .* identifier"):
        FITS[fit](f"y ~ x + {term}", data)


def test_an_identifier_is_refused_before_its_contrasts_are_built():
    with pytest.raises(ValueError, match=r"'id' has .* identifier"):
        FITS["cml"]("y ~ x + C(id, contr.sum)", PEOPLE)


@pytest.mark.parametrize("estimator", [bf.KernelRegressor, bf.CKRegressor, bf.CMLRegressor])
def test_an_identifier_is_refused_without_a_formula(estimator):
    data = rows(30, 30)
    with pytest.raises(ValueError, match="'id' has 30 different labels"):
        estimator().fit(data[["x", "id"]], data.y)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(("n", "n_levels"), [(8, 4), (150, 50)])
def test_a_real_factor_fits(fit, n, n_levels):
    FITS[fit]("y ~ x + id", rows(n, n_levels))


@pytest.mark.parametrize("fit", ["kernel", "cml"])
def test_a_larger_sample_may_have_hundreds_of_groups(fit):
    FITS[fit]("y ~ x + id", rows(900, 300))


def test_a_tiny_sample_may_have_a_row_for_each_level():
    FITS["kernel"]("y ~ x + id", rows(6, 6))


@pytest.mark.parametrize("fit", ["cml", "from_data"])
def test_a_design_too_wide_names_its_widest_term(fit, monkeypatch):
    data = rows(3000, 500).assign(site=np.arange(3000) % 499)
    with pytest.raises(ValueError, match=r"249,500 columns, more than its 3,000 rows.*'id:C\(site\)'"):
        FITS[fit]("y ~ id * C(site)", data)
    monkeypatch.setattr(identifiers, "memory_bytes", lambda: 10**7)
    with pytest.raises(ValueError, match=r"GB.*'id' makes 499"):
        FITS[fit]("y ~ x + id", data)
