"""ADK quotes another agent under the user's role. A run has it as the assistant's, since no user said it."""

import re

_OPENING = re.compile(r"For context:(\Z|\s*\[[^\]\n]+\] | below is a transcript of what another agent)")


def quotes_another_agent(text: str) -> bool:
    return _OPENING.match(text) is not None
