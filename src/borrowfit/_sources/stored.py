"""The JSON form of a source. A released format is frozen: every later release must read it, with the same meaning.

Whatever has an order is an array, because other programs may reorder an object's keys.
"""

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from borrowfit._data import listing

from .people import stored_covariates

FORMAT = 2
# The keys that each format added, with what their absence meant before.
_ADDED: dict[int, dict[str, Any]] = {2: {"same_population": False, "event": None, "subset": None, "covariates": []}}
# Room for the covariance of the most terms that a source may have.
MAX_CHARACTERS = 32_000_000
INFINITIES = {"inf": math.inf, "-inf": -math.inf}

# A shape is a type, a literal, a list of one shape (an array of those), or a tuple of alternatives.
NUMBER = (int, float)
_STUDY = {
    "name": (str, None),
    "n": (NUMBER, "inf", None),
    "se": [(NUMBER, None)],
    "heterogeneity": [NUMBER],
    "decimals": [(NUMBER, None)],
    "shared": (NUMBER, "all"),
    "same_population": bool,
    "event": (str, bool, NUMBER, None),
    "subset": (str, None),
    "covariates": [[(str, bool, NUMBER, None)]],
}


class Form(NamedTuple):
    """How one kind of source is stored."""

    shapes: dict[str, Any]  # By key, before those of its study.
    arguments: Callable[[dict[str, Any]], dict[str, Any]]  # From a record to those of the constructor.
    optional: tuple[str, ...] = ()  # Arrays that are left out when they are empty.


def write_json(record: dict[str, Any], form: Form) -> str:
    """One field a line. Python prints the shortest digits that give each float back exactly."""
    keys = [key for key in form.shapes | _STUDY if record[key] or key not in form.optional]
    fields = {"format": FORMAT, "kind": record["kind"]} | {key: record[key] for key in keys}
    lines = [f'  "{key}": {json.dumps(_spelled(value), allow_nan=False)}' for key, value in fields.items()]
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    _check_length(text)
    return text


def _spelled(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_spelled(item) for item in value]
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _check_length(text: str | bytes) -> None:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"A source's JSON may have {MAX_CHARACTERS} characters; this has {len(text)}.")


def read_json(text: Any, forms: dict[str, Form]) -> tuple[str, dict[str, Any]]:
    """Return the kind, and the arguments of its constructor, which checks their values."""
    if not isinstance(text, str | bytes):
        raise TypeError(f"from_json takes JSON text, not {type(text).__name__}. For a file, pass path.read_bytes().")
    _check_length(text)
    try:
        record = json.loads(
            text, object_pairs_hook=_object, parse_constant=_refuse, parse_float=_finite(float), parse_int=_finite(int)
        )
    except RecursionError:
        raise ValueError("The JSON is nested too deeply: a source holds at most arrays of arrays.") from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"The text is not JSON ({error}). Pass what to_json wrote, not a file's name.") from None
    if not isinstance(record, dict) or type(record.get("format")) is not int:
        raise ValueError("The JSON is not a source: it must be an object with a whole number as its 'format'.")
    if not 1 <= (version := record.pop("format")) <= FORMAT:
        raise ValueError(f"The JSON has format {version}, and this release reads 1 to {FORMAT}. Upgrade borrowfit.")
    kind = record.pop("kind", None)
    if not isinstance(kind, str) or kind not in forms:
        raise ValueError(f"The JSON's 'kind' must be one of {listing(forms)}.")
    later = {key: value for since, added in _ADDED.items() if since > version for key, value in added.items()}
    shapes = {key: shape for key, shape in (forms[kind].shapes | _STUDY).items() if key not in later}
    for key in forms[kind].optional:
        record.setdefault(key, [])
    if unknown := [key[:40] for key in record if key not in shapes]:
        raise ValueError(f"The JSON has the unknown key {listing(unknown)}. Its keys must be {listing(shapes, 30)}.")
    for key, shape in shapes.items():
        if key not in record or not _fits(record[key], shape):
            raise ValueError(f"The JSON must have {key!r}, holding {_describe(shape)}.")
    record["n"] = INFINITIES.get(record["n"], record["n"])
    record |= later
    record["covariates"] = stored_covariates(record["covariates"])
    return kind, forms[kind].arguments(record)


def key_by(record: dict[str, Any], what: str, keys: list[Any], *fields: str) -> None:
    """Turn parallel arrays into mappings without their nulls, or into None if nothing is left."""
    if len(set(keys)) < len(keys):
        raise ValueError(f"The JSON's {what!r} has an entry more than once.")
    for field in fields:
        if len(record[field]) != len(keys):
            raise ValueError(f"The JSON's {field!r} must have one entry for each of its {len(keys)} {what!r}.")
        record[field] = {k: value for k, value in zip(keys, record[field], strict=True) if value is not None} or None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if key in record:
            raise ValueError(f"The JSON has the key {key[:40]!r} more than once.")
        record[key] = value
    return record


def _refuse(text: str) -> NoReturn:
    raise ValueError(f'The JSON has {text[:40]}, which is not a finite number. An exact source has "n": "inf".')


def _finite(convert: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda text: convert(text) if math.isfinite(float(text)) else _refuse(text)


def _fits(value: Any, shape: Any) -> bool:
    if isinstance(shape, tuple):
        return any(_fits(value, option) for option in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(_fits(item, shape[0]) for item in value)
    return type(value) is shape if isinstance(shape, type) else value == shape


def _describe(shape: Any) -> str:
    if shape == NUMBER:
        return "a number"
    if isinstance(shape, tuple):
        return " or ".join(map(_describe, shape))
    if isinstance(shape, list):
        return f"an array of ({_describe(shape[0])})"
    return {str: "text", bool: "a boolean"}[shape] if isinstance(shape, type) else json.dumps(shape)
