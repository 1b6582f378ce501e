import pickle

import numpy as np
import pytest
from reference_cml import PAIRS

from borrowfit._models.glm.families import get_family


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_derivatives_and_inverse(name, link):
    family = pickle.loads(pickle.dumps(get_family(name, link)))
    curve, mean, h = family.link, np.linspace(0.1, 0.9, 7), 1e-6
    eta = curve.predictor(mean)
    np.testing.assert_allclose(curve.mean(eta), mean)
    for function, slope, at in [
        (curve.mean, curve.slope, eta),
        (curve.slope, curve.bend, eta),
    ]:
        np.testing.assert_allclose((function(at + h) - function(at - h)) / (2 * h), slope(at), atol=1e-8)
    np.testing.assert_allclose(family.score_weight(eta), curve.slope(eta) / family.variance(mean))


def test_unknown_names_list_the_choices():
    with pytest.raises(ValueError, match="logistic regression 'binomial'"):
        get_family("logistic")
    with pytest.raises(ValueError, match=r"\['identity'\]"):
        get_family("gaussian", "logit")


@pytest.mark.parametrize(("name", "value"), [("binomial", 2), ("binomial", 0.5), ("poisson", -1), ("gamma", 0)])
def test_impossible_responses_are_refused(name, value):
    with pytest.raises(ValueError, match=f"'dose' must .* 1 of 2 .* such as {value}"):
        get_family(name).check_response(np.array([1.0, value]), "dose")
