"""The estimator's options, checked against each other and against the sample."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from borrowfit._borrowing.binding import as_sources
from borrowfit._data import Sample
from borrowfit._data.columns import as_labels, find_level, listing
from borrowfit._models.glm.families import Family
from borrowfit._sources.external import External

_MAX_STRATA = 100
# An intercept for every m rows inflates the other coefficients by about m / (m − 1).
_MIN_MEAN_STRATUM = 20


def column_name(value: Any, option: str) -> tuple[str, ...]:
    if value is not None and not isinstance(value, str):
        raise TypeError(f"{option} is the name of a column. Add the values to the data, and pass their name.")
    return () if value is None else (value,)


def read_names(value: Any, option: str) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{option} must be a name or a list of names, as in ['age', 'sex'], not {value!r}.")
    return names


def proxy_names(proxies: Any) -> tuple[str, ...]:
    return () if proxies is None else read_names(proxies, "proxies")


def response_name(sample: Sample) -> str:
    return sample.formula.response.name if sample.formula.response else "y"


def _check_choice(value: Any, option: str, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{option} must be one of {listing(choices)}, not {value!r}.")


def _has_reference(external: Any) -> bool:
    return any(source._study.reference is not None for source in as_sources(external))


def check_method(method: Any, cov_type: Any, external: Any, proxies: Any) -> None:
    _check_choice(method, "method", ("cml", "plugin", "gr"))
    _check_choice(cov_type, "cov_type", ("model", "sandwich"))
    if method == "gr" and proxy_names(proxies):
        raise ValueError("proxies does not apply to method='gr', which assumes nothing about them. Leave it out.")
    if method == "gr" and _has_reference(external):
        raise ValueError("method='gr' cannot use reference rows, because they have no responses. Use method='cml'.")


def check_design(design: Any, strata: str | None, prevalence: Any, family: Family, external: Any) -> None:
    _check_choice(design, "design", ("random", "case-control"))
    if design == "random":
        if strata is not None:
            raise ValueError("strata applies only with design='case-control'. Pass that, or leave strata out.")
        if prevalence is not None:
            raise ValueError(
                "prevalence applies only with design='case-control'. For a random sample, give it as a source, with "
                "External.from_means."
            )
        return
    if family.link.name != "logit":
        raise ValueError(
            "design='case-control' needs family='binomial' with the logit link, the one model whose slopes survive "
            f"sampling on the outcome; got {family.name} with the {family.link.name} link."
        )
    if any(source._study.shared for source in as_sources(external)):
        raise ValueError(
            "shared does not apply with design='case-control', because it takes the shared rows to be a random sample "
            "of the source's. Use a source fitted to other people."
        )
    if prevalence is not None and _has_reference(external):
        raise ValueError(
            "prevalence describes your population, but the sources' reference rows describe another. Leave one out."
        )


def check_proxies(proxies: tuple[str, ...], modelled: tuple[str, ...], external: tuple[str, ...]) -> None:
    if both := [name for name in proxies if name in modelled]:
        raise ValueError(f"proxies lists {listing(both)}, which is also in the model. Remove it from one of them.")
    if unused := [name for name in proxies if name not in external]:
        raise ValueError(f"proxies lists {listing(unused)}, which no external model uses. Remove it.")
    if omitted := [name for name in external if name not in (*modelled, *proxies)]:
        raise ValueError(
            f"An external model uses {listing(omitted)}, which this model leaves out. Add it to the formula; or use "
            "method='gr', which assumes nothing about it; or, if it says nothing more about the response once the "
            "covariates are known, list it in proxies."
        )


def read_strata(sample: Sample, name: str | None) -> tuple[np.ndarray, list[str]]:
    """Each row's stratum, numbered from 0, and a term for each one's intercept."""
    if name is None:
        if not np.ptp(sample.y):
            raise ValueError("A case-control sample needs both cases and controls. Check how the response is coded.")
        return np.zeros(len(sample.y), np.intp), ["Intercept"]
    column = as_labels(sample.table.column(name))
    levels = column.observed()
    codes = column.recode(levels, name)
    sizes, cases = np.bincount(codes), np.bincount(codes, sample.y)
    if len(levels) > 1 and (sizes.mean() < _MIN_MEAN_STRATUM or np.median(cases) == 1):
        raise ValueError(
            f"strata={name!r} has {len(levels)} levels for {len(codes)} rows and {cases.sum():.0f} cases, which looks "
            "like matched sets. They need conditional logistic regression, such as statsmodels' ConditionalLogit. If "
            f"you sampled within broad groups, name those: they must average {_MIN_MEAN_STRATUM} rows or more."
        )
    if len(levels) > _MAX_STRATA:
        raise ValueError(f"strata={name!r} has {len(levels)} levels, and the limit is {_MAX_STRATA}. Merge some.")
    if lacking := [level for level, size, count in zip(levels, sizes, cases, strict=True) if count in (0, size)]:
        raise ValueError(
            f"The strata {listing(lacking)} of {name!r} lack either cases or controls. Merge them with others that "
            "were sampled alike, or remove their rows."
        )
    return codes, [f"{name}[{level}]" for level in levels]


def known_prevalence(prevalence: Any, strata: str | None, sample: Sample) -> External | None:
    """The option as an exact source."""
    if prevalence is None:
        return None
    by_stratum = isinstance(prevalence, Mapping | pd.Series)
    if by_stratum and strata is None:
        raise ValueError("prevalence is given by group, so name the groups' column in strata, or give one number.")
    values = dict(prevalence.items()) if by_stratum else {None: prevalence}
    if not all(isinstance(value, Real) and 0 < float(value) < 1 for value in values.values()):
        raise ValueError(f"prevalence must lie strictly between 0 and 1, such as 0.05 for 5%; got {prevalence!r}.")
    if strata is not None:
        levels = as_labels(sample.table.column(strata)).observed()
        given = {find_level(key, levels) for key in values}
        if absent := [level for level in levels if level not in given]:
            raise ValueError(
                f"With strata, prevalence must map each level of {strata!r} to its own, because the sample does not "
                f"say how large the strata are. It lacks {listing(absent)}."
            )
        # As text, the labels that pd.cut gives are levels of the column, and not bands to cut it into.
        prevalence = {key if isinstance(key, Real) else str(key): value for key, value in values.items()}
    return External.from_means(response_name(sample), prevalence, by=strata, n=math.inf, name="prevalence")
