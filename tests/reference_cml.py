"""GLMs and constrained maximum likelihood, written densely from their definitions."""

import numpy as np
from scipy import optimize, special, stats

from borrowfit._models.glm.families import get_family
from borrowfit._models.glm.sums import Observations

PAIRS = [
    ("gaussian", "identity"),
    *(("binomial", link) for link in ("logit", "probit", "cloglog", "log")),
    ("poisson", "log"),
    ("gamma", "log"),
    ("gamma", "inverse"),
]


def simulate_glm(name, link, n, seed=0):
    rng, family = np.random.default_rng(seed), get_family(name, link)
    x = np.c_[np.ones(n), rng.uniform(-1, 1, (n, 2))]
    offset = rng.uniform(-0.1, 0.1, n)
    mean = family.link.mean(x @ [2.0 if link == "inverse" else -1.2, 0.5, -0.3] + offset)
    draw = {
        "gaussian": rng.normal,
        "binomial": lambda mean: rng.binomial(1, mean),
        "poisson": rng.poisson,
        "gamma": lambda mean: rng.gamma(3, mean / 3),
    }
    return Observations(x, draw[name](mean).astype(float), family, offset, rng.uniform(0.5, 2, n))


def log_density(family, y, mean):
    """At unit dispersion."""
    if family.name == "binomial":
        return stats.bernoulli.logpmf(y, mean)
    if family.name == "poisson":
        return stats.poisson.logpmf(y, mean)
    return stats.norm.logpdf(y, mean) if family.name == "gaussian" else stats.expon.logpdf(y, scale=mean)


def estimating_function(mean, g, family, eta):
    """The slides' u: the external model's score, averaged over Y given the internal mean."""
    other = family.link.mean(eta)
    return g * ((mean - other) * family.link.slope(eta) / family.variance(other))[:, None]


def tilt_rows(sample, point, constraints, strata=None):
    """Each row's mean, its λᵀu, and for each constraint its λᵀg, η and gap, at point = (β, λ₁, θ₁, ...).

    With `strata`, the log people per case and per control follow β.
    """
    selection = [] if strata is None else [strata.shape[1]] * 2
    widths = [sample.x.shape[1], *selection, *(c.g.shape[1] for c in constraints for _ in range(2))]
    beta, *rest = np.split(point, np.cumsum(widths)[:-1])
    mean = sample.family.link.mean(sample.x @ beta + sample.offset)
    cases, controls = mean, 1 - mean
    if strata is not None:
        per_case, per_control, *rest = rest
        cases, controls = cases * np.exp(strata @ per_case), controls * np.exp(strata @ per_control)
    tilt, parts = np.zeros(len(mean)), []
    for c, multipliers, theta in zip(constraints, rest[::2], rest[1::2], strict=True):
        eta = c.g @ theta + c.offset
        people = cases + controls if c.weighted else 1
        target = cases / people if c.weighted else mean
        tilt = tilt + people * (estimating_function(target, c.g, c.family, eta) @ multipliers)
        parts.append((c.g @ multipliers, eta, people * (target - c.family.link.mean(eta))))
    return mean, tilt, parts


def pseudo_likelihood_rows(sample, point, constraints, dispersion, strata=None):
    """Each row's log f(y | x) / (1 − λᵀu), times its weight."""
    mean, tilt, _ = tilt_rows(sample, point, constraints, strata)
    own = 0 if sample.y is None else log_density(sample.family, sample.y, mean) / dispersion
    return sample.weights * (own - np.log(1 - tilt))


def score_weight_derivatives(family, eta, h=1e-4):
    """The first two of μ′/V(μ) in η."""
    low, middle, high = (family.link.slope(e) / family.variance(family.link.mean(e)) for e in (eta - h, eta, eta + h))
    return (high - low) / (2 * h), (high - 2 * middle + low) / h**2


def jacobian(function, point, h=1e-6):
    return np.stack([(function(point + e) - function(point - e)) / (2 * h) for e in h * np.eye(len(point))], axis=-1)


def dense_cml(x, y, family, g, theta, cov, reported, start):
    """β and its covariance for one source of the model's own family, by a general root finder. `cov` is V."""
    k, q = x.shape[1], g.shape[1]
    root = np.zeros((q, q))
    root[np.ix_(reported, reported)] = np.linalg.cholesky(cov) if cov.any() else 0

    def parts(z):
        beta, shift, multipliers = np.split(z, [k, k + q])
        mean = family.link.mean(x @ beta)
        eta = g @ (theta + root @ shift + ~reported * shift)
        return mean, eta, estimating_function(mean, g, family, eta), shift[reported], multipliers

    def objective(z, dispersion):
        mean, _, u, shift, multipliers = parts(z)
        return log_density(family, y, mean).sum() / dispersion - np.log(1 - u @ multipliers).sum() - shift @ shift / 2

    def dispersion_at(z):
        return ((y - parts(z)[0]) ** 2).sum() / (len(y) - k) if family.name == "gaussian" else 1

    def gradient(z):
        dispersion = dispersion_at(z)
        return jacobian(lambda z: objective(z, dispersion), z, 1e-5)

    z = optimize.root(gradient, np.r_[start, np.zeros(2 * q)], options={"eps": 1e-8, "factor": 0.1}).x
    mean, eta, u, _, _ = parts(z)
    slope, weight = family.link.slope(x @ z[:k]), family.link.slope(eta) / family.variance(family.link.mean(eta))
    b = (x.T * slope**2 / family.variance(mean)) @ x / dispersion_at(z)
    c = (x.T * slope * weight) @ g
    sensitivity = (g.T * weight * family.link.slope(eta)) @ g
    m = np.linalg.inv(u.T @ u + sensitivity @ root @ root.T @ sensitivity)
    free = sensitivity[:, ~reported]
    m -= m @ free @ np.linalg.solve(free.T @ m @ free, free.T @ m)
    return z[:k], np.linalg.inv(b + c @ m @ c.T)


def dense_case_control(x, y, g, theta, start):
    """The slides' case-control estimate of the population's β, and its covariance, for an exact logistic source."""
    k, cases, other = x.shape[1], y.sum(), special.expit(g @ theta)

    def objective(z):
        beta, prevalence, multipliers = z[:k], special.expit(z[k]), z[k + 1 :]
        risk, rates = special.expit(x @ beta), (cases / prevalence, (len(y) - cases) / (1 - prevalence))
        room = risk * rates[0] + (1 - risk) * rates[1] - len(y) * (risk - other) * (g @ multipliers)
        return (stats.bernoulli.logpmf(y, risk) - np.log(room) + np.log(np.where(y, *rates))).sum()

    z = optimize.root(lambda z: jacobian(objective, z, 1e-5), start, options={"eps": 1e-8, "factor": 0.1}).x
    r = z[k] - special.logit(y.mean())

    def u(point):
        p = special.expit(x @ point[:k])
        return g * (np.exp(point[k]) * p * (1 - other) - (1 - p) * other)[:, None]

    point = np.r_[z[0] - r, z[1:k], r]
    p, c = special.expit(x @ point[:k]), jacobian(lambda point: u(point).sum(axis=0), point)
    information = np.pad((x.T * p * (1 - p)) @ x, (0, 1)) + c.T @ np.linalg.solve(u(point).T @ u(point), c)
    to_beta = np.c_[np.eye(k), np.eye(k)[0]]
    return z[:k], to_beta @ np.linalg.solve(information, to_beta.T)
