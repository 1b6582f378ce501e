import numpy as np
import pandas as pd
import pytest

from borrowfit import CMLRegressor, External

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"stage": RNG.choice(["early", "middle", "late", "unknown"], 400), "z": RNG.normal(size=400)})
ROWS["y"] = ROWS.z + (ROWS.stage == "middle") + 2 * (ROWS.stage == "late") + RNG.normal(size=400)


def source(reference="Early", formula="y ~ stage", **options):
    cells = ["", "0 (ref)", "1.00 (0.90 to 1.10)", "2.00 (1.90 to 2.10)"]
    table = pd.DataFrame({"Term": ["Stage", reference, "Middle", "Late"], "Estimate (95% CI)": cells})
    return External.from_table(formula, table, scale="coef", **options)


def fit(external, rows):
    return CMLRegressor("y ~ stage + z", external=external).fit(rows).params_


@pytest.mark.parametrize("label", ["Early", "Early (ref)"])
def test_an_unreported_level_does_not_stand_in_for_the_tables_reference(label):
    for external in (source(label), External.from_json(source(label).to_json())):
        with pytest.raises(ValueError, match="reference level of 'stage' is 'Early'"):
            fit(external, ROWS[ROWS.stage != "early"])


def test_the_reference_row_decides_among_unreported_levels():
    named = "y ~ C(stage, contr.treatment('early'))"
    expected = fit(source("Stage I", named), ROWS)
    np.testing.assert_allclose(fit(source(), ROWS), expected)
    np.testing.assert_allclose(fit(source("Stage I", terms={"Stage I": "stage[early]"}), ROWS), expected)


def test_a_formula_that_contradicts_the_reference_row_is_refused():
    with pytest.raises(ValueError, match="'unknown', 'Early'"):
        fit(source(formula="y ~ C(stage, contr.treatment('unknown'))"), ROWS)


def test_a_baseline_must_be_a_level():
    with pytest.raises(ValueError, match="not one level"):
        External("y ~ stage + z", {"z": 1}, n=100, baseline=["z"])
