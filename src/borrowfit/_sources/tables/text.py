"""Typeset text, made comparable."""

import re
import unicodedata

_PLAIN = str.maketrans(dict.fromkeys("‐‑‒–—―−﹣－", "-") | dict.fromkeys("\u200b\u2060\ufeff\u00ad"))
FOOTNOTE_MARKS = "*∗⁎†‡§¶‖ᵃᵇᶜᵈᵉᶠᵍʰª"
# What may follow a variable's name and leave it the same variable. "Age squared" and "Age, per SD" are others.
# "F/M" and "no/yes" look like units, but leave open which level is compared with which.
UNIT = (
    r"years?|yrs?|y|units?|points?|[ck]?[mg]|mm ?hg|%|continuous"
    r"|(?!(?:no/yes|n/y|[fw]/m|m/[fw])\b)[a-zμ]{1,4}/[a-z]{1,3}\^?2?"
)


def with_hyphens(text: str) -> str:
    return text.translate(_PLAIN)


def unmarked(text: str) -> str:
    """Single spaces, no footnote marks at the end, and no Markdown bold."""
    return " ".join(text.split()).rstrip(FOOTNOTE_MARKS + " ").lstrip("*")


def fold(text: str) -> str:
    """Equal for texts that differ in case, spacing, dashes or footnote marks."""
    return unicodedata.normalize("NFKC", with_hyphens(unmarked(text))).casefold()


def words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", fold(text)))
