"""The numbers in a cell, each with the precision to which it was printed."""

import math
import re
from dataclasses import dataclass, replace
from decimal import Decimal

from .text import FOOTNOTE_MARKS, fold, with_hyphens

_NUMBER = r"((?:[-+] ?)?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?)"
_RANGE = rf"{_NUMBER}(?: ?(?:to|[-,;~]) ?| ){_NUMBER}"
_SHAPES = {
    "number": _NUMBER,
    "below": rf"(?:<=?|≤) ?{_NUMBER}",
    "above": rf"(?:>=?|≥) ?{_NUMBER}",
    "with error": rf"{_NUMBER} ?(?:\(|±|\+/-) ?{_NUMBER} ?\)?",
    "with interval": rf"{_NUMBER}(?: ?\( ?|[,;] ){_RANGE} ?\)?",
    "interval": rf"\(? ?{_RANGE} ?\)?",
}
_BLANK = re.compile(r"|\.|na|nan|n/a|ns|n\.s\.|<na>|none")
_NO_VALUE = re.compile(r"[-,.() ]+")
REFERENCE = r"\(? ?\b(?:ref|referent|reference|base|baseline)\b\.?(?: (?:group|category|level))? ?\)?"
_REFERENCE_CELL = rf"(?:{_NUMBER} ?)?(?:{REFERENCE}|\([-, ]+\))"
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])")


@dataclass(frozen=True)
class Number:
    value: float
    places: int  # Decimal places, as far as they are known.
    slack: float  # The furthest that the unrounded value can be.

    @property
    def span(self) -> tuple[float, float]:
        return self.value - self.slack, self.value + self.slack


@dataclass(frozen=True)
class Cell:
    text: str
    shape: str  # A key of _SHAPES, "blank", "reference" or "unreadable".
    numbers: tuple[Number, ...] = ()


class Stored(str):
    """The text of a cell that the frame held as a number, and so without its trailing zeros."""


def read_cell(text: str, comma: bool = False) -> Cell:
    plain = _plain(text)
    if comma:
        plain = re.sub(r"(?<![\d.])(\d+),(\d+)", r"\1.\2", plain)
    else:
        plain = _THOUSANDS.sub(lambda match: match[0].replace(",", ""), plain)
    if _BLANK.fullmatch(plain):
        return Cell(text, "blank")
    if _NO_VALUE.fullmatch(plain):
        return Cell(text, "reference")
    for shape, pattern in (("reference", _REFERENCE_CELL), *_SHAPES.items()):
        if match := re.fullmatch(pattern, plain):
            numbers = tuple(_number(part) for part in match.groups() if part)
            if all(math.isfinite(number.value + number.slack) for number in numbers):
                return Cell(text, shape, numbers)
    return Cell(text, "unreadable")


def read_columns(columns: list[list[str]], labels: list[str], decimal: str | None) -> list[list[Cell]]:
    """Read the columns of one estimate. Each column's own digits say what a comma means, or else the others' do."""
    marks = [_decimal_marks(column) for column in columns]
    cells = []
    for column, own in zip(columns, marks, strict=True):
        comma = decimal == "," if decimal else (own or set().union(*marks)) == {","}
        for label, text in zip(labels, column, strict=True):
            plain = _plain(text)
            doubtful = any(plain[match.end() : match.end() + 1] != "." for match in _THOUSANDS.finditer(plain))
            if doubtful and not comma and not decimal and read_cell(text).numbers:
                raise ValueError(
                    f"In row {label!r}, the comma in {text!r} could mark decimals or thousands. "
                    "Pass decimal=',' or decimal='.' to say which mark is the decimal one."
                )
        cells.append(_restore_zeros([read_cell(text, comma) for text in column]))
    return cells


def _plain(text: str) -> str:
    text = re.sub(r"\s*[×x·]\s*10\^?(?=[-−–⁻+⁺⁰¹²³⁴-⁹])", "e", text)
    text = re.sub(r"(?<![e⁻⁺⁰¹²³⁴-⁹])[⁰¹²³⁴-⁹]+", "", text)  # A raised digit that is no exponent is a footnote.
    text = with_hyphens(fold(re.sub(f"[{FOOTNOTE_MARKS}]", "", text)))
    text = re.sub(r"(?<=\d)[·∙⋅](?=\d)", ".", text).translate(str.maketrans("[]", "()"))
    text = re.sub(r"[,;] ?p ?[<=>] ?[\d.]+(?=\)$)", "", text)  # finalfit's p-value, inside the interval's brackets.
    text = re.sub(r"^'|^p ?=? ?(?=[<>≤≥\d.])|\bci\b[:,]? ?", "", re.sub(r"\b95 ?% ?(?=ci)", "", text))
    return re.sub(r"(?<=[\d)]) ?\^?(?:[a-h](?:,[a-h])*|\([a-h]\)|#)(?=$| ?\()", "", text)


def _number(text: str) -> Number:
    exact = Decimal(text.replace(" ", ""))
    places = -int(exact.as_tuple().exponent)
    return Number(float(exact), places, float(Decimal("0.5").scaleb(-places)))


def _decimal_marks(column: list[str]) -> set[str]:
    marks = set()
    for text in map(_plain, column):
        if re.search(r"\.\d", text):
            marks |= {"."} if read_cell(text).numbers else set()
        elif re.search(r"\d,\d", _THOUSANDS.sub("", text)) and read_cell(text, comma=True).numbers:
            marks.add(",")
    return marks


def _restore_zeros(cells: list[Cell]) -> list[Cell]:
    """A stored 1.5 among values such as 1.97 was 1.50, whether the column had fixed places or fixed digits."""
    stored = {i: cell.numbers[0] for i, cell in enumerate(cells) if isinstance(cell.text, Stored) and cell.numbers}
    sizes = {i: math.floor(math.log10(abs(number.value) or 1)) for i, number in stored.items()}
    places = max((number.places for number in stored.values()), default=0)
    digits = max((number.places + sizes[i] for i, number in stored.items()), default=0)
    for i, number in stored.items():
        cells[i] = replace(cells[i], numbers=(replace(number, places=min(places, digits - sizes[i])),))
    return cells
