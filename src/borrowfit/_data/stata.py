"""Stata's factor-variable notation, such as `i.stage##c.age`, respelled as an ordinary formula."""

import re
from collections import Counter
from itertools import combinations

from .factors import MAX_INTERACTION, QUOTED

_PART = re.compile(r"(?:(?P<number>c)\.|i?(?P<level>\d+)\.|ib\(?(?P<base>\d+)\)?\.|(?:i|ibn)\.)?(?P<name>[^\W\d]\w*)")
# c.age alone is no sign of Stata: R users call a centred column that.
_SIGN = re.compile(r"#|(?<![\w.(])(?:i|ibn|ib\d+|ib\(\d+\))\.[^\W\d]")


def from_stata(text: str) -> str:
    """Return any other formula as it is."""
    left, tilde, right = text.rpartition("~")
    if not _SIGN.search(QUOTED.sub("x", right)):
        return text
    items = re.sub(r" ?# ?", "#", " ".join(right.replace("+", " ").split())).split()
    bases = {part["name"]: part["base"] for part in _PART.finditer(right) if part["base"]}
    terms = []
    for item in items:
        groups = [[_PART.fullmatch(part) for part in group.split("#")] for group in item.split("##")]
        if re.fullmatch(r"0|1|offset\(.*\)", item) or ("." not in item and "#" not in item and groups[0][0]):
            terms.append(item)
            continue
        if not all(map(all, groups)):
            raise ValueError(
                f"Cannot read {item!r} in a Stata formula, which may use x, c.x, i.x, ib2.x and 2.x, joined by # or "
                "##. Write each product out, or put a column's name in `backticks` in an ordinary formula."
            )
        if sum(map(len, groups)) > MAX_INTERACTION:
            raise ValueError(f"An external formula may have interactions of up to {MAX_INTERACTION} factors.")
        factors = [[_factor(part, bases) for part in group if part] for group in groups]
        for size in range(1, len(factors) + 1):
            terms += [_product([f for group in chosen for f in group]) for chosen in combinations(factors, size)]
    return f"{left}{tilde} {' + '.join(dict.fromkeys(terms))}"


def _factor(part: re.Match[str], bases: dict[str, str]) -> str:
    """In a product, Stata takes a variable with no prefix to be categorical."""
    name = part["name"]
    if part["number"]:
        return name
    if part["level"]:
        return f"I({name} == {part['level']})"
    return f"C({name}, Treatment({bases[name]}))" if name in bases else f"C({name})"


def _product(factors: list[str]) -> str:
    return ":".join(f"I({f}**{n})" if n > 1 and f.isidentifier() else f for f, n in Counter(factors).items())
