"""Formulas mean what they do in R. tests/cases/formulas.R made the model matrices."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from borrowfit._data import DesignSpec, as_table, parse_formula
from borrowfit._sources.terms.matching import match_terms

STORED = json.loads((Path(__file__).parents[1] / "cases" / "formulas.json").read_text())
FRAME = pd.DataFrame(STORED["data"])
# R gives every cell a column, and then drops one as collinear.
OVERFULL = "s:t"


@pytest.mark.parametrize("case", STORED["cases"], ids=lambda case: case["formula"])
def test_own_model_has_the_columns_that_r_gives(case):
    spec = DesignSpec.learn(parse_formula(case["formula"]), as_table(FRAME))
    ours, theirs = spec.matrix(as_table(FRAME)), np.array(case["columns"], dtype=float).T
    np.testing.assert_allclose(spec.matrix(as_table(FRAME[5:6])), ours[5:6], atol=1e-12)
    if case["formula"] == OVERFULL:
        assert ours.shape[1] == np.linalg.matrix_rank(np.hstack([ours, theirs])) == np.linalg.matrix_rank(theirs)
        return
    assert ours.shape == theirs.shape
    for column in theirs.T:
        assert np.isclose(ours, column[:, None], rtol=1e-8, atol=1e-9).all(axis=0).any()


@pytest.mark.parametrize("case", [c for c in STORED["cases"] if c["external"]], ids=lambda case: case["formula"])
def test_each_of_rs_names_binds_rs_column(case):
    kept = slice(-1 if case["formula"] == OVERFULL else None)
    spec, columns = match_terms(parse_formula(case["formula"], external=True), case["names"][kept], as_table(FRAME))
    ours = spec.matrix(as_table(FRAME))
    np.testing.assert_allclose(ours[:, columns].T, case["columns"][kept], rtol=1e-8, atol=1e-9)
    assert not np.delete(ours, columns, axis=1).any()
