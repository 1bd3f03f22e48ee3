"""AnswerSupport: how much of the answer is in the words of the documents and tool results?"""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from spangauge_scorers.core.base import DeclaredScorer, declared
from spangauge_scorers.core.feedback import Feedback, Skip
from spangauge_scorers.core.run import Run
from spangauge_scorers.core.sentences import sentences
from spangauge_scorers.grounding.languages import Language, language_of
from spangauge_scorers.grounding.vocabulary import Vocabulary, content_words, words_in
from spangauge_scorers.leaks.secrets import without_leaks

LONGEST_QUOTE = 200
_NUMBERING = re.compile(
    r"^[\s*#]*+\d{1,3}[.)](?!\d)|\[[\d, ^]{1,20}\]|\b(?:[Pp]assage|[Ss]ource|[Dd]ocument|[Ss]tep)s? \d\d?\b"
)
_ADMITS_A_GAP = re.compile(
    r"n(?:ot|['’]t) (?:find|mention|specify|(?:contain|have|provide) (?:\w+ ){0,2}information)"
    r"|no (?:information|mention)|unable to (?:answer|find)"
    r"|찾[을지] (?:수 없|못)|(?:정보|내용)[가는이은] 없|나와 있지 않"
)
"""To say that the documents lack something is no invention, though its words are not in them."""


@declared
class AnswerSupport(DeclaredScorer):
    """Scores the share of the answer's content words that the retrieved documents and tool results hold.

    It compares words, so it cannot see a contradiction. `threshold` is the lowest share that passes.

    >>> policy = ["Shoes can be returned within 30 days."]
    >>> AnswerSupport()(outputs="You can return shoes for 30 days.", retrieved=policy).score
    1.0
    >>> AnswerSupport()(outputs="A courier collects the shoes on Monday.", retrieved=policy).outcome
    'fail'
    """

    threshold: float = 0.6

    def assess(self, run: Run) -> Feedback:
        if not run.retrieved:
            return self.skipped(Skip.NOT_APPLICABLE, "The run shows no retrieved documents.")
        if run.output is None:
            return self.without_answer(run)
        if skip := self.without_all_spans(run):
            return skip
        language = language_of(run.output)
        if skip := self._in_another_language(language, run.retrieved):
            return skip
        claims = [
            (sentence, content_words(words_in(_NUMBERING.sub(" ", sentence)), language.name))
            for sentence in sentences(without_leaks(run.output))
            if not _ADMITS_A_GAP.search(sentence.lower())
        ]
        words = [word for _, each in claims for word in each]
        absent = _not_in(chain(run.retrieved, run.context, _tool_results(run)), set(words))
        # To repeat the instructions is neither support nor invention.
        unsupported = _not_in([run.instructions], absent) if run.instructions else absent
        echoed = absent - unsupported
        # Every occurrence counts. Distinct words would make a long answer look worse than its parts.
        total = len(words) - _count(words, echoed)
        if not total:
            return self.skipped(Skip.NOT_APPLICABLE, "The answer states nothing to look up.")
        if not unsupported:
            return self.scored(1.0, "The documents and tool results hold every content word of the answer.")
        found = total - _count(words, unsupported)
        if found / total < self.threshold and (gap := _gap(run)):
            return self.skipped(Skip.NOT_CAPTURED, f"The answer's support is unknown: {gap}.")
        # The added words keep a heading from outranking a whole invented sentence.
        weakest, _ = max(claims, key=lambda claim: _count(claim[1], unsupported) / (len(claim[1]) + 3))
        rationale = (
            f"The documents and tool results hold {found} of the answer's {total} content words. "
            f'Least supported: "{_quote(weakest)}"'
        )
        return self.scored(found / total, rationale, "unsupported answer")

    def _in_another_language(self, language: Language, documents: list[str]) -> Feedback | None:
        if any(language.may_be(language_of(document)) for document in documents):
            return None
        return self.skipped(Skip.NOT_APPLICABLE, "The answer is in another language than its documents.")


def _not_in(texts: Iterable[str], words: set[str]) -> set[str]:
    if not words:
        return words
    vocabulary = Vocabulary("\n".join(texts))
    return {word for word in words if word not in vocabulary}


def _count(words: list[str], among: set[str]) -> int:
    return sum(map(among.__contains__, words))


def _tool_results(run: Run) -> Iterator[str]:
    yield from (message.text for message in run.history or () if message.role == "tool" and message.text)
    for call in run.all_tool_calls():
        yield from texts_in([call.result, call.error])


def texts_in(value: Any) -> Iterator[str]:
    """Each key and value of a result, as text."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, Mapping):
            pending += chain(item, item.values())
        elif isinstance(item, list | tuple):
            pending += item
        elif item is not None:
            yield str(item)


def _gap(run: Run) -> str | None:
    for call in run.all_tool_calls():
        if call.result is None and call.error is None and not call.result_captured:
            return f"the result of {call.name} was not captured"
    return run.answer_gap


def _quote(sentence: str) -> str:
    """Cut between words, since redaction would not know half of an address."""
    if len(sentence) <= LONGEST_QUOTE:
        return sentence
    return (sentence[:LONGEST_QUOTE].rpartition(" ")[0] or sentence[:LONGEST_QUOTE]) + "…"
