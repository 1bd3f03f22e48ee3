"""When two runs ask the same."""

import hashlib
from collections.abc import Sequence
from itertools import takewhile

import msgspec

from spangauge.scoring.references.index import normalise
from spangauge_scorers import Message, Run


def question_key(run: Run, history: Sequence[Message] | None = None, *, with_opening: bool = True) -> bytes:
    """A digest of all that the user said. The agent's answers are left out, since their wording varies.

    What comes before the user's first message counts too: it may be a summary in place of earlier turns.
    """
    history = history or run.history or ()
    opening = takewhile(lambda message: with_opening and message.role != "user", history)
    said = [each.text for each in (*opening, *(message for message in history if message.role == "user"))]
    texts = [normalise(text) for text in (*said, run.input) if text]
    return hashlib.sha256(msgspec.json.encode([run.agent, *texts])).digest()
