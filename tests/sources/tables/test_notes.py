"""Footnotes, sections and labels that change what sound figures mean."""

import pandas as pd
import pytest

import borrowfit as bf

AGE, SMOKER = ("Age", "1.50 (1.30-1.73)"), ("Smoker", "2.00 (1.50-2.67)")


def read(*rows, header="OR (CI)", **options):
    table = pd.DataFrame([(row, None) if isinstance(row, str) else row for row in rows], columns=["Variable", header])
    return bf.External.from_table("y ~ age + smoker", table, scale="ratio", family="binomial", **options)


@pytest.mark.parametrize(
    ("note", "message"),
    [
        ("Age was divided by 10", "per unit"),
        ("Age is in decades", "per unit"),
        ("Continuous predictors were scaled by 2 SD", "per unit"),
        ("Continuous variables were z-transformed", "per unit"),
        ("Coefficients are multiplied by 100", "per unit"),
        ("Each variable was entered in a separate model", "crude"),
        ("Brackets hold 99% confidence intervals", "level=0.99"),
        ("Reference group: smokers", "those without it"),
    ],
)
def test_a_note_that_changes_the_meaning_is_refused(note, message):
    with pytest.raises(ValueError, match=message):
        read(AGE, SMOKER, note)


def test_a_notes_level_is_taken_once_it_is_passed():
    source = read(AGE, SMOKER, "Brackets hold 99% confidence intervals", level=0.99)
    assert source.se["smoker"] == pytest.approx(0.112, abs=0.001)


@pytest.mark.parametrize("headings", [("Model 1", "Model 2"), ("Men", "Women")])
def test_rows_of_two_models_are_not_joined(headings):
    with pytest.raises(ValueError, match="different models"):
        read(headings[0], AGE, headings[1], SMOKER)


def test_harmless_sections_and_notes_change_nothing():
    plain = read(AGE, SMOKER)
    assert read("Demographics", AGE, "Lifestyle", SMOKER, "BMI is weight divided by height squared") == plain
    assert read(AGE, SMOKER, "Reference group: non-smokers") == plain
    assert read("Model 2", AGE, ("Smoker (yes/no)", SMOKER[1]), "95% CI, confidence interval") == plain


def test_a_reciprocal_is_refused():
    with pytest.raises(ValueError, match="1/or"):
        read(AGE, SMOKER, header="1/OR (95% CI)")


@pytest.mark.parametrize("label", ["Smoker (no/yes)", "Smoker (N/Y)"])
def test_two_levels_in_doubtful_order_are_no_unit(label):
    with pytest.raises(ValueError, match="matches no term"):
        read(AGE, (label, SMOKER[1]))
