"""Formula text into terms, refusing whatever would be read as something the writer did not mean."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, combinations
from keyword import kwlist
from typing import Any

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser.algos.sanitize_tokens import sanitize_python_code
from formulaic.parser.algos.tokenize import tokenize

from .expressions import FUNCTIONS
from .factors import MAX_DEGREE, MAX_DEPTH, MAX_INTERACTION, MAX_KNOTS, QUOTED, Factor, as_python, read_factor
from .penalised_syntax import is_penalised, read_penalised
from .rewriting import takes_constants
from .splines import Spline
from .stata import from_stata

# Limits on a formula from elsewhere, which bound time and memory.
MAX_LENGTH = 5000
MAX_TERMS = 1000
# formulaic pairs up brackets even inside quotes, where a level such as '[40, 60)' would defeat it.
_BRACKETS, _MASKS = "()[]{}", "\ue000\ue001\ue002\ue003\ue004\ue005"
_MASK, _UNMASK = str.maketrans(_BRACKETS, _MASKS), str.maketrans(_MASKS, _BRACKETS)


@dataclass(frozen=True)
class Formula:
    response: Factor | None
    terms: tuple[tuple[Factor, ...], ...]  # Products of factors, lowest order first, without the intercept.
    intercept: bool = True
    offsets: tuple[Factor, ...] = ()
    times: tuple[Factor, ...] = ()  # In Surv(...), any start and the stop. The response is then the event.
    strata: tuple[Factor, ...] = ()
    ridges: tuple[Factor, ...] = ()  # Their parts are among the terms.

    @classmethod
    def of_columns(cls, names: Iterable[str]) -> Formula:
        return cls(None, tuple((Factor.of_column(name),) for name in names))

    def __hash__(self) -> int:
        """Cheap, since each reported name is cached under its formula."""
        return hash((self.response, self.terms[-1:]))

    @cached_property
    def margins(self) -> frozenset[frozenset[Factor]]:
        """Each term's factors, and every subset of them."""
        return frozenset(frozenset(c) for t in self.terms for k in range(len(t)) for c in combinations(t, k + 1))

    @cached_property
    def spelled(self) -> dict[Any, tuple[Factor, ...]]:
        """The factors by their key, which all spellings share."""
        return {key: tuple(f for f in self.factors if f.key == key) for key in {f.key for f in self.factors}}

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term))

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that the right-hand side reads."""
        return _variables(self.factors + self.offsets + self.strata)

    @property
    def outcome_variables(self) -> tuple[str, ...]:
        """Those that the left-hand side reads."""
        return _variables(filter(None, (*self.times, self.response)))

    @property
    def penalised(self) -> tuple[Factor, ...]:
        """Each s() and ridge()."""
        return (*(factor for factor in self.factors if factor.penalty), *self.ridges)

    @property
    def learns_from_rows(self) -> bool:
        """Whether a term takes knots, a centre or a scale from the rows, so that counted rows must be repeated."""
        return bool(self.penalised) or any(map(takes_constants, self.factors))

    def require_plain(self, whose: str) -> None:
        """Refuse what only a Cox model has."""
        if self.times or self.strata:
            raise ValueError(f"{'Surv' if self.times else 'strata'}(...) belongs to a Cox model. {whose}")


def _variables(factors: Iterable[Factor]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for factor in factors for name in factor.variables))


def parse_formula(text: str, *, external: bool = False, has_rows: bool = False) -> Formula:
    """Parse without evaluating. An external formula must also keep to the allow-list and the limits.

    Its splines need their knots, unless it `has_rows` from the other study on which to place them.
    """
    if not isinstance(text, str):
        raise TypeError(f"A formula is text such as 'y ~ age + sex', not {type(text).__name__}.")
    if external and len(text) > MAX_LENGTH:
        raise ValueError(f"An external formula may have {MAX_LENGTH} characters; this one has {len(text)}.")
    return _parse(text, external, has_rows)


@lru_cache(maxsize=256)
def _parse(text: str, external: bool, has_rows: bool) -> Formula:
    skeleton, factors = _skeleton(as_python(from_stata(text) if external else text))
    _refuse_unavailable(factors.values())
    left, _, right = re.sub(r"x\d+", "x", skeleton).replace("%in%", "/").rpartition("~")
    _refuse_misreadings(text, left, right)
    if external and _expansion(right) > MAX_TERMS:
        raise ValueError(f"An external formula may expand to {MAX_TERMS} terms. List the terms that were fitted.")
    try:
        parsed: Any = formulaic.Formula(_without_nesting(skeleton))
    except Exception:  # On malformed text formulaic lets errors of many types through.
        raise ValueError(
            f"Cannot read the formula {text!r}. Check its brackets, and that operators join its terms."
        ) from None
    terms = [_read_term(term, factors) for term in getattr(parsed, "rhs", parsed)]
    response = _read_term(parsed.lhs[0], factors) if hasattr(parsed, "lhs") and len(parsed.lhs) else ()
    offsets = tuple(term[0] for term in terms if len(term) == 1 and term[0].offset)
    terms = [term for term in terms if not (len(term) == 1 and term[0].offset)]
    times, response = _read_survival(response)
    strata = tuple(part for term in terms if _is_strata(term) for part in term[0].parts)
    terms = [term for term in terms if not _is_strata(term)]
    if gathering := [factor for term in (*terms, response) for factor in term if factor.gathers]:
        raise ValueError(
            f"In {text!r}, {gathering[0].name} must stand alone: Surv on the left and strata on the right. For a slope "
            "in each stratum, write age:sex + strata(sex)."
        )
    if any(factor.offset for term in (*terms, response) for factor in term):
        raise ValueError(f"In {text!r}, offset() must stand alone on the right, as in 'y ~ age + offset(log(time))'.")
    _refuse_misplaced_penalties(terms, response)
    products, ridges = _open_ridges([term for term in terms if term])
    formula = Formula(response[0] if response else None, products, () in terms, offsets, times, strata, ridges)
    if not terms or not right.strip():
        raise ValueError(f"The formula {text!r} has no terms.")
    alone = [term[0].parts[0] if term[0].penalty else term[0] for term in formula.terms if len(term) == 1]
    if any(outcome in alone for outcome in (*response, *times[-1:])):
        raise ValueError(f"The formula {text!r} has its response on both sides.")
    # `a - b` removes the term b, so where b then appears nowhere, the writer meant a difference.
    mentioned = {name for x in re.findall(r"x\d+", skeleton.rpartition("~")[2]) for name in factors[x].variables}
    if mentioned - set(formula.variables):
        raise ValueError(f"In {text!r}, '-' removes a term. For a difference write I(a - b); otherwise leave it out.")
    if external:
        _check_allow_list(formula, has_rows)
    return formula


def _refuse_misplaced_penalties(terms: list[tuple[Factor, ...]], response: tuple[Factor, ...]) -> None:
    if response and response[0].penalty:
        raise ValueError(f"{response[0].name} belongs on the right of the ~.")
    for factor in (factor for term in terms if len(term) > 1 for factor in term if factor.penalty):
        remedy = {
            "s": "For a curve that changes with another variable, write s(age, by=sex), or ns(age, df=4) * sex.",
            "ridge": "To shrink products too, put them inside, as in ridge(m1 + m2 + I(m1 * age)).",
        }
        raise ValueError(f"{factor.name} cannot be part of an interaction. {remedy[str(factor.penalty)]}")


def _open_ridges(terms: list[tuple[Factor, ...]]) -> tuple[tuple[tuple[Factor, ...], ...], tuple[Factor, ...]]:
    """The terms with each ridge's members in its place, and the ridges."""
    ridges = tuple(term[0] for term in terms if term[0].penalty == "ridge")
    opened: list[tuple[Factor, ...]] = []
    for term in terms:
        opened += [(member,) for member in term[0].parts] if term[0] in ridges else [term]
    counts = Counter(term[0].key for term in opened if len(term) == 1)
    counts.update(term[0].parts[0].key for term in opened if term[0].penalty and len(term[0].parts) == 1)
    if twice := [member.name for ridge in ridges for member in ridge.parts if counts[member.key] > 1]:
        raise ValueError(f"{twice[0]} is in a ridge() and also in another term. Keep it in one place.")
    return tuple(opened), ridges


def _read_survival(left: tuple[Factor, ...]) -> tuple[tuple[Factor, ...], tuple[Factor, ...]]:
    """The times and the response."""
    if not left or left[0].gathers != "Surv":
        return (), left
    if len(parts := left[0].parts) not in (2, 3):
        raise ValueError(f"Cannot read {left[0].name}. Write Surv(time, event), or Surv(start, stop, event).")
    return parts[:-1], parts[-1:]


def _is_strata(term: tuple[Factor, ...]) -> bool:
    return len(term) == 1 and term[0].gathers == "strata"


def _read_term(term: Any, factors: dict[str, Factor]) -> tuple[Factor, ...]:
    return tuple(factors[factor.expr] for factor in term.factors if factor.expr in factors)


def _skeleton(source: str) -> tuple[str, dict[str, Factor]]:
    """Replace every name, call and {expression} by a stand-in x0, x1, ..., leaving the formula's own operators.

    formulaic must parse nothing else: in parsing, it runs the arguments of a transform on the left of the `~`.
    """
    if max(accumulate((c in "([{") - (c in ")]}") for c in QUOTED.sub("x", source)), default=0) > MAX_DEPTH:
        raise ValueError(f"A formula may nest brackets {MAX_DEPTH} deep.")
    try:
        masked = QUOTED.sub(lambda quoted: quoted[0].translate(_MASK), source)
        tokens = [(token.token.translate(_UNMASK), token.kind and token.kind.value) for token in tokenize(masked)]
        tokens = [(_sanitized(t) if kind == "python" and not is_penalised(t) else t, kind) for t, kind in tokens]
    except RecursionError, MemoryError:
        raise ValueError(f"A formula's terms may be nested {MAX_DEPTH} deep. Compute a long one as a column.") from None
    except (FormulaicError, SyntaxError, ValueError, IndexError) as error:
        advice = ". Put a column name such as `from`, or one with symbols, in `backticks`." * isinstance(
            error, SyntaxError
        )
        raise ValueError(f"Cannot read the formula {source!r}: {str(error).partition(chr(10))[0]}{advice}") from None
    parts: list[str] = []
    stand_ins: dict[Factor, str] = {}
    for text, kind in tokens:
        if kind in ("name", "python") and text != ".":
            read = Factor.of_column if kind == "name" else read_penalised if is_penalised(text) else read_factor
            factor = read(text)
            parts.append(stand_ins.setdefault(factor, f"x{len(stand_ins)}"))
        elif re.fullmatch(r"in|[0-9.~|()*/:+-]+", text):
            parts.append("%in%" if text == "in" else text)
        else:
            raise ValueError(f"Cannot read {text!r} in the formula {source!r}. Put such a name in `backticks`.")
    return " ".join(parts), {stand_in: factor for factor, stand_in in stand_ins.items()}


def _sanitized(code: str) -> str:
    """formulaic would drop the backticks of a name such as `from`, unless a space keeps it from being an identifier."""
    keyword = f"`({'|'.join(kwlist)})"
    return re.sub(f"{keyword} `", r"`\1`", sanitize_python_code(re.sub(f"{keyword}`", r"`\1 `", code)))


def _without_nesting(skeleton: str) -> str:
    """Respell `a %in% (b + c)` as R reads it, `a:b:c`. formulaic would add main effects."""
    while "%in%" in skeleton:
        before, _, after = skeleton.rpartition("%in%")
        end, depth = 0, 0
        # Only : and ** bind more tightly than %in%.
        for token in re.finditer(r"\*\*|\w+|\S", after):
            if depth == 0 and token[0] in ("+", "-", "*", "/", ")"):
                break
            end, depth = token.end(), depth + (token[0] == "(") - (token[0] == ")")
        outer: Any = formulaic.Formula(f"0 + ({after[:end]})")
        names = dict.fromkeys(factor.expr for term in outer for factor in term.factors)
        if not names:
            raise ValueError("Nothing follows %in%.")
        skeleton = f"{before}: {' : '.join(names)} {after[end:]}"
    return skeleton


def _refuse_unavailable(factors: Iterable[Factor]) -> None:
    for factor in factors:
        code = QUOTED.sub("x", factor.name) if factor.key is None and not factor.penalty else ""
        if re.search(r"(?<![\w.])(s|ridge)\(", code):
            raise ValueError(f"In {factor.name}, s() or ridge() must be a term of its own, as in 'y ~ s(log(age))'.")
        if code.startswith("cbind("):
            raise ValueError(
                f"{factor.name} is not supported: a response is one value for each person. For counts of events and "
                "non-events, repeat each row by its count (data.loc[data.index.repeat(count)]) with a 0/1 response. "
                "For an External fitted to such counts, name that 0/1 response, as in 'event ~ age', and let n count "
                "the people: the coefficients are the same."
            )
        if code.startswith(("cluster(", "frailty(", "tt(")):
            raise ValueError(
                f"A formula cannot hold {factor.name}. For dependent rows, pass the column as cluster=. For an effect "
                "that changes with time, split the rows, and write Surv(start, stop, event)."
            )
        if re.search(r"(?<![\w.])(pd\.|pandas\.)?q?cut\(", code):
            raise ValueError(
                f"A formula cannot compute {factor.name}. Make the bands a column, with the same edges in every "
                "frame, as in data['band'] = pd.cut(data['age'], [0, 40, 60, 120])."
            )


def _refuse_misreadings(text: str, left: str, right: str) -> None:
    if "~" in left or "|" in left + right:
        raise ValueError(f"The formula {text!r} has several parts. Write one, as in 'y ~ age + sex'.")
    if left.strip() not in ("", "x"):
        raise ValueError(f"The left side of {text!r} must be one response. Put arithmetic in I(), as in I(y / 10).")
    if re.search(r"(?<!\d)\.(?!\d)", right):
        raise ValueError(f"The '.' in {text!r} is not supported. List the covariates.")
    # The only numbers that mean what they seem to: the order in (a + b)**2, and 0 or 1 outside brackets.
    rest = re.sub(r"\s", "", right)
    rest = re.sub(r"(\([^()]*\+[^()]*\))\*\*\d+", r"\1", rest)
    bracketed = any(rest.count("(", 0, m.start()) > rest.count(")", 0, m.start()) for m in re.finditer(r"\d", rest))
    if bracketed or re.search(r"\d|\*\*", re.sub(r"(^|[+-])[01](?=$|[+-])", "", rest)):
        raise ValueError(
            f"In {text!r}, numbers and operators would be read as formula syntax, not as arithmetic. Put arithmetic "
            "in I(), as in I(age - 50) or I(age^2), and a name that starts with a digit in `backticks`."
        )


def _expansion(outline: str) -> float:
    """An upper bound on the number of terms, found without expanding them."""
    tokens = re.findall(r"\*\*\s*\d+|[-+*/:()]|\w+", outline)[::-1]

    def count() -> float:
        total, product, operator = 0.0, 0.0, "*"
        while tokens and (token := tokens.pop()) != ")":
            if token in "+-":
                total, product, operator = total + product, 0.0, "*"
            elif token in ("*", "/", ":"):
                operator = token
            else:
                size = max(count(), 1.0) if token == "(" else 1.0
                while tokens and tokens[-1].startswith("**"):
                    size = min(max(size, 2), MAX_TERMS + 1) ** min(float(tokens.pop()[2:]), 20)
                product = product * size + (0 if operator == ":" else product + size)
        return total + product

    return count()


def _check_allow_list(formula: Formula, has_rows: bool) -> None:
    for factor in formula.penalised:
        plain = "ns(age, knots=c(40, 60), Boundary.knots=c(20, 80))" if factor.penalty == "s" else "the plain terms"
        raise ValueError(
            f"A source cannot have {factor.name}: penalised coefficients are shrunk by an amount that is not "
            f"reported. Fit it with {plain}, or pass its predictions to External.from_predictor."
        )
    if max(map(len, formula.terms), default=0) > MAX_INTERACTION:
        raise ValueError(f"An external formula may have interactions of up to {MAX_INTERACTION} factors.")
    for factor in (*formula.factors, *formula.times, *formula.strata, *filter(None, [formula.response])):
        if factor.spline and factor.parts[0].tree:
            _check_spline(factor, factor.spline, has_rows)
            continue
        if factor.key is not None:
            continue
        if re.search(r"\b(scale|center|standardize|poly)\(", factor.name):
            raise ValueError(
                f"{factor.name} would learn its constants from your data, not from the other study's. Give them: "
                f"I((age - 50) / 10), or poly(age, 2, raw=True) with a degree up to {MAX_DEGREE}."
            )
        raise ValueError(
            f"{factor.name} is not allowed in an external formula, which may use columns, arithmetic and comparisons "
            f"in I(), C() or factor() with treatment coding, and {', '.join(FUNCTIONS)}. Compute it as a column."
        )


def _check_spline(factor: Factor, spline: Spline, has_rows: bool) -> None:
    if len(spline.knots or ()) > MAX_KNOTS or spline.degree > MAX_DEGREE:
        raise ValueError(f"A source's spline may have a degree up to {MAX_DEGREE} and up to {MAX_KNOTS} knots.")
    if has_rows and spline.computed:
        raise ValueError(
            f"A source's formula is never run. In {factor.name}, write the constants as numbers, or use df."
        )
    if not (spline.fixed or has_rows):
        knots = "c(25, 40, 60, 75)" if spline.function == "rcs" else "knots=c(40, 60), Boundary.knots=c(20, 80)"
        raise ValueError(
            f"{factor.name} would learn its constants from your data, not from the other study's. Give that study's "
            f"knots as numbers, as in {spline.function}({factor.parts[0].name}, {knots}). from_fit and from_data "
            "record them for you."
        )
