"""One word for each reason why a model stops, whichever provider reports it."""

FORCED_ANSWER = "max_steps"
"""The framework made the agent answer, since it had used all of its steps."""
STOPPED = "cancelled"
"""A user or a timeout stopped the answer. The spans do not show which."""

_ALIASES = {
    "stop": "end_turn stop_sequence completed",
    "tool_calls": "tool_calls tool_call tool_use function_call",
    "length": "incomplete max_tokens max_output_tokens model_length model_context_window_exceeded",
    "content_filter": "content_filter content_filtered guardrail_intervened safety image_safety recitation "
    "blocklist prohibited_content spii refusal",
}
_STANDARD = {alias: reason for reason, aliases in _ALIASES.items() for alias in aliases.split()}


def standard_reason(reason: str) -> str:
    """A reason that has no standard word stays the provider's own, in lower case."""
    reason = reason.lower()
    return _STANDARD.get(reason.replace("-", "_"), reason)
