import numpy as np
import pytest
import statsmodels.api as sm
from reference_cml import PAIRS, simulate_glm

from borrowfit._errors import ConvergenceError, SeparationError
from borrowfit._models.glm.families import get_family
from borrowfit._models.glm.fit import fit_glm

TERMS = ["Intercept", "a", "b"]
LOGISTIC = get_family("binomial")


def peer_family(name, link):
    links = sm.families.links
    named = {"identity": links.Identity, "log": links.Log, "logit": links.Logit, "probit": links.Probit}
    named |= {"cloglog": links.CLogLog, "inverse": links.InversePower}
    return getattr(sm.families, name.capitalize())(named[link]())


@pytest.mark.filterwarnings("ignore:The .* link function does not respect")
@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_agrees_with_statsmodels(name, link):
    sample = simulate_glm(name, link, 500)
    fit = fit_glm(sample.x, sample.y, sample.family, TERMS, offset=sample.offset, weights=sample.weights)
    peer = sm.GLM(sample.y, sample.x, peer_family(name, link), offset=sample.offset, var_weights=sample.weights)
    peer = peer.fit(start_params=0.9 * fit.coef, tol=1e-13, tol_criterion="params")
    np.testing.assert_allclose(fit.coef, peer.params, rtol=1e-8)
    np.testing.assert_allclose(fit.cov, peer.cov_params(), rtol=1e-7)


@pytest.mark.parametrize(
    ("name", "link", "coef", "usual"), [("binomial", "log", [-0.5, 0.2], -2.5), ("gamma", "inverse", [0.5, 0.2], 5.0)]
)
def test_an_offset_that_takes_the_average_fit_past_the_links_limit(name, link, coef, usual):
    rng, family = np.random.default_rng(0), get_family(name, link)
    x, offset = np.c_[np.ones(2000), rng.random(2000)], np.where(np.arange(2000) % 10, usual, 0)
    mean = family.link.mean(x @ coef + offset)
    np.testing.assert_allclose(fit_glm(x, mean, family, TERMS[:2], offset=offset).coef, coef, rtol=1e-7)


def test_sandwich_agrees_with_statsmodels():
    sample = simulate_glm("binomial", "logit", 500)
    fit = fit_glm(sample.x, sample.y, LOGISTIC, TERMS, sandwich=True)
    np.testing.assert_allclose(fit.cov, sm.Logit(sample.y, sample.x).fit(disp=0, cov_type="HC0").cov_params(), 1e-7)


def test_the_sandwich_takes_sampling_weights():
    sample = simulate_glm("binomial", "logit", 500)
    x, weights = sample.x, sample.weights
    fit = fit_glm(x, sample.y, LOGISTIC, TERMS, weights=weights, sandwich=True)
    risk = LOGISTIC.link.mean(x @ fit.coef)
    influence = (x * (weights * (sample.y - risk))[:, None]) @ np.linalg.inv((x.T * weights * risk * (1 - risk)) @ x)
    np.testing.assert_allclose(fit.cov, influence.T @ influence, 1e-7)


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_fitted_to_its_own_means_a_model_returns_its_coefficients(name, link):
    x, family = simulate_glm(name, link, 200).x, get_family(name, link)
    coef = np.array([2.0 if link == "inverse" else -2.0, 0.2, -0.1])
    np.testing.assert_allclose(fit_glm(x, family.link.mean(x @ coef), family, TERMS).coef, coef, rtol=1e-10)


@pytest.mark.parametrize(("shift", "unit"), [(3.5e6, 1), (0, 1e-9), (0, 1e80)])
def test_units_and_origin_do_not_matter(shift, unit):
    sample = simulate_glm("binomial", "logit", 300)
    plain = fit_glm(sample.x, sample.y, LOGISTIC, TERMS)
    moved = fit_glm(sample.x * [1, unit, 1] + [0, shift, 0], sample.y, LOGISTIC, TERMS)
    np.testing.assert_allclose(moved.coef[1] * unit, plain.coef[1], rtol=1e-7)
    np.testing.assert_allclose(moved.cov[1, 1] * unit**2, plain.cov[1, 1], rtol=1e-7)


def test_collinear_terms_are_named():
    sample = simulate_glm("binomial", "logit", 100)
    with pytest.raises(ValueError, match=r"'c' is collinear with \['Intercept', 'b'\]"):
        fit_glm(np.c_[sample.x, 3 - 2 * sample.x[:, 2]], sample.y, LOGISTIC, [*TERMS, "c"])


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_complete_separation_is_named(link):
    x = simulate_glm("binomial", "logit", 100).x
    with pytest.raises(SeparationError, match="remove 'a'"):
        fit_glm(x, 1.0 * (x[:, 1] > 0.2), get_family("binomial", link), TERMS)


@pytest.mark.parametrize(("name", "link"), [pair for pair in PAIRS if pair[0] in ("binomial", "poisson")])
@pytest.mark.parametrize("level_is_reference", [False, True])
def test_a_level_without_events_is_named(name, link, level_is_reference):
    sample = simulate_glm(name, link, 400)
    rare = np.arange(400) < 5
    x = np.c_[sample.x, rare != level_is_reference]
    with pytest.raises(SeparationError, match=r"\['rare'\] .* in 5 of 400 rows"):
        fit_glm(x, np.where(rare, 0, sample.y), sample.family, [*TERMS, "rare"])


@pytest.mark.parametrize("outlier", [1e3, 1e6, -1e6])
def test_an_outlier_is_not_separation(outlier):
    sample = simulate_glm("binomial", "logit", 300)
    sample.x[0, 1], sample.y[0] = outlier, outlier > 0
    without = fit_glm(sample.x[1:], sample.y[1:], LOGISTIC, TERMS)
    np.testing.assert_allclose(fit_glm(sample.x, sample.y, LOGISTIC, TERMS).coef, without.coef, rtol=1e-6)


def test_log_binomial_on_the_boundary_says_what_to_do():
    x = simulate_glm("binomial", "logit", 100).x
    with pytest.raises(ConvergenceError, match="risks reach 1"):
        fit_glm(x, 1.0 * (x[:, 1] > -0.5), get_family("binomial", "log"), TERMS)
