"""Keeps redaction from failing a run that is scored without its secrets: a stored one, or one read back.

Equal values have equal placeholders. But a placeholder does not show that its value was written differently
elsewhere, that it was no identifier at all, or that an identifier was a part of it.
"""

import re
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from spangauge.scoring.privacy.content import Rewriter, as_json
from spangauge_scorers import AnswerGrounding, ArgumentGrounding, Feedback, Run
from spangauge_scorers.grounding.identifiers import mentions_in, plain_text
from spangauge_scorers.leaks.placeholders import CREDENTIAL, MARK, PLACEHOLDER, digest_of, kind_of
from spangauge_scorers.leaks.secrets import CARD

GAP = "the run was saved with its secrets redacted"
_FREE_IN_FORM = frozenset([CARD, "password", "password in a URL", "private key"])
"""Other kinds tell whether their value was an identifier."""
_CODE = re.compile(r"(?<![\w-])(?=[\w-]{6})[A-Za-z_-]*+\d[\w-]*+", re.ASCII)
_LONGEST_WITH_PARTS = 4096
_LONGEST_TYPED = 15
_CHECKS = (AnswerGrounding(), ArgumentGrounding())


def has_parts(kind: str, value: str) -> bool:
    """Whether an agent could take an identifier from a secret that its placeholder would not match.

    It may copy one out of a cookie, or change the case of a booking code that was taken for a password.
    """
    if kind != CREDENTIAL:
        return False
    may_be_tidied = len(value) <= _LONGEST_TYPED and value not in (value.lower(), value.upper())
    return any(may_be_tidied or each.text != value for each in mentions_in(value[:_LONGEST_WITH_PARTS]))


def with_gap_if_unsure(run: Run, hides_parts: bool, digest: Callable[[str], str]) -> Run:
    """Grounding then skips the run, if it would fail it for what the secrets might have explained."""
    if run.context_gap or MARK not in (text := as_json(run) or ""):
        return run
    if not (failing := [each for each in _CHECKS if _fails(each, run)]):
        return run
    tidied = {digest(each) for code in set(_CODE.findall(plain_text(text))) for each in _tidied(code)}

    def blank_if_unsure(found: re.Match[str]) -> str:
        return "" if kind_of(found) in _FREE_IN_FORM or digest_of(found[0]) in tidied else found[0]

    without = Rewriter(lambda text, _: PLACEHOLDER.sub(blank_if_unsure, text), lambda _: False)(run)
    is_sure = not hides_parts and all(_fails(each, without) for each in failing)
    return run if is_sure else replace(run, context_gap=GAP)


def with_gap_if_wronged(
    run: Run, redacted: Run, newly_failed: set[str], assess: Callable[[Run], list[Feedback]]
) -> Run:
    """For a run that is at hand in the clear. Scoring its stored copy then skips what only that would fail.

    `newly_failed` names such scorers of `assess`. Grounding is always asked, since a backfill may add it.
    """
    if redacted.context_gap:
        return redacted
    with_gap = replace(redacted, context_gap=GAP)
    if any(_fails(each, redacted) and not _fails(each, run) for each in _CHECKS):
        return with_gap
    return with_gap if newly_failed and newly_failed - failed(assess(with_gap)) else redacted


def failed(feedback: Iterable[Feedback]) -> set[str]:
    return {each.name for each in feedback if each.outcome == "fail"}


def _fails(check: AnswerGrounding | ArgumentGrounding, run: Run) -> bool:
    return check.feedback_for(run).outcome == "fail"


def _tidied(code: str) -> set[str]:
    """How an agent may write a code that it was given."""
    forms = (code, code.replace("-", "").replace("_", ""))
    return {each for form in forms for each in (form, form.upper(), form.lower())} - {code}
