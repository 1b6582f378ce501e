"""Which of a response's two labels is the event. The alphabet and a category's order say nothing of that."""

import re
from typing import Any

from .columns import NO_LEVEL, find_level, listing

# (the non-event, the event)
_PAIRS = {
    ("0", "1"),
    ("0.0", "1.0"),
    ("n", "y"),
    ("false", "true"),
    ("f", "t"),
    ("neg", "pos"),
    ("unaffected", "affected"),
    *((living, dead) for living in ("alive", "survived") for dead in ("dead", "died", "deceased", "death")),
}
# Each is the non-event beside any label that is not itself a kind of absence.
_ABSENCES = {"absent", "control", "controls", "healthy", "negative", "no", "none", "normal"}
# Either these or their negations may be what is modelled.
_GOOD_STATES = re.compile(r"alive|living|surviv(ed|ors?|al)|censored|well|cured|recovered|remission|responders?|.+free")
# These stand for no answer, as in a column whose events were lost on reading.
_NO_ANSWERS = re.compile(r"\W*|n/?an?|<na>|null|unknown|missing|don.?tknow|unsure|refused|inconclusive|indeterminate")
_NEGATIONS = ("no", "non", "not", "without")


class UnclearEventError(ValueError):
    """Only the user can say which label is the event."""


def with_event_last(labels: tuple[Any, ...], event: Any, name: str) -> tuple[Any, ...]:
    """Order two labels as the non-event and the event."""
    if event is not None:
        if (found := find_level(event, labels)) is NO_LEVEL:
            raise ValueError(f"event={event!r} is not a label of the response {name!r}, which has {listing(labels)}.")
        return labels if found == labels[1] else labels[::-1]
    orders = [order for order in (labels, labels[::-1]) if _is_beyond_doubt(*order)]
    if len(orders) != 1:
        raise UnclearEventError(
            f"The response {name!r} has the labels {listing(labels)}. Say which is the event, whose chance is "
            f"modelled, with event={labels[0]!r} or event={labels[1]!r}."
        )
    return orders[0]


def _plain(label: Any) -> str:
    return re.sub(r"[\s_]|(?<=\w)-", "", str(label).casefold())


def _is_beyond_doubt(first: Any, second: Any) -> bool:
    absence, event = _plain(first), _plain(second)
    if (absence, event) in _PAIRS:
        return True
    if event in _ABSENCES or event in dict(_PAIRS) or _GOOD_STATES.fullmatch(event) or _NO_ANSWERS.fullmatch(event):
        return False
    if re.match(rf"\s*({'|'.join(_NEGATIONS)})[\s_-]", str(second).casefold()):
        # 'Not healthy' is the event beside 'healthy', but 'no disease' is none beside 'control'.
        return absence in _ABSENCES and any(event == negation + absence for negation in _NEGATIONS)
    return absence in _ABSENCES or any(absence == negation + event for negation in _NEGATIONS)
