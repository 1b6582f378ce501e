"""What a column's header says about its figures."""

import re

from .text import fold

_ODDS = r"\ba?ors?\b|odds.?ratio"
_RISKS = r"\ba?(rr|irr)s?\b|(risk|rate|prevalence).?ratio|relative.risk"
_HAZARDS = r"\ba?hrs?\b|haz(ard|\.)?.?ratio"
_RATIO = rf"{_ODDS}|{_RISKS}|{_HAZARDS}|\bratio\b|\bexp ?\("
_COEFFICIENT = r"\bcoef|\bbeta\b|β|^b\b|\b(log|ln)[ (-]*(odds|or|rr|irr|hr)\b"
_CRUDE = r"crude|un-?adjusted|univaria|bivaria"
ERROR = r"\bs\.?e\b|\bst(d|andard)?[ ._]*err|\bbse\b"
# The first pattern found decides.
_ROLES = {
    "other": r"\bp\b.*(trend|interaction|heterogeneity|overall|global|adj)|\b(iqr|median)\b|standardi[sz]ed",
    "p": r"^p$|\bp[ ._-]?val|^pr? ?[(>]|^sig\.?$|(adjusted|crude) p$",
    "z": r"^(statistic|[zt]([ ._-]?(values?|stat|statistic|score|ratio))?)$",
    "lower": r"(\b|_)(low|lower|lcl|lci|ll)(\b|_)|^\[0?[.,]\d+$|^(0\.5|2\.5|5) ?%$|^\[\d+% conf\.?$",
    "upper": r"(\b|_)(high|upper|ucl|uci|ul)(\b|_)|^0?[.,]\d+\]$|^(99\.5|97\.5|95) ?%$|^interval\]$",
    "se": rf"^\(?(robust |adjusted |crude |linearized )?({ERROR})",
    "interval": r"^[(\[]?(\d+ ?% ?)?(wald )?(ci\b|c\.i\.|conf)",
    "chi-square": r"^wald|^chi",
    "estimate": rf"{_RATIO}|{_COEFFICIENT}|\bestimates?\b|^est\b|^params$|{_CRUDE}|adjusted|multivaria|^model \w+",
}
# The links under which each kind of ratio is the exponential of a coefficient.
_LINKS = {_ODDS: "logit", _RISKS: "log", _HAZARDS: "cloglog"}


def role_of(header: str) -> str | None:
    text = re.sub(r"(?<=\D)(\.|_duplicated_)\d+$", "", fold(header))  # How readers tell repeated names apart.
    return next((role for role, pattern in _ROLES.items() if re.search(pattern, text)), None)


def scale_of(header: str) -> str | None:
    text = fold(header)
    if re.search(_COEFFICIENT, text) and not re.search(r"\bexp ?\(", text):
        return "coef"
    return "ratio" if re.search(_RATIO, text) else None


def link_of(header: str) -> str | None:
    return next((link for pattern, link in _LINKS.items() if re.search(pattern, fold(header))), None)


def is_crude(header: str) -> bool:
    return bool(re.search(_CRUDE, fold(header)))


def level_of(header: str) -> float | None:
    """The confidence level in '90% CI', or that of the tails '[0.05' and '5 %'."""
    text = fold(header).replace(",", ".")
    if match := re.fullmatch(r"\[(0?\.\d+)|(0?\.\d+)\]|(\d+(?:\.\d+)?) ?%", text):
        return abs(1 - 2 * (float(match[3]) / 100 if match[3] else float(match[1] or match[2])))
    match = re.search(r"(?<![\d.])(\d\d(?:\.\d+)?) ?% ?(wald )?(c\.?[il]|conf)", text)
    return float(match[1]) / 100 if match else None
