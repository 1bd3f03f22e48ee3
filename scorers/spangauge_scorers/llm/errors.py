"""Why a judge gave no verdict."""

import re
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from time import time

from spangauge_scorers.llm.meter import Attempt

_PASSING = {
    "budget": "The judge's budget is used up",
    "rate_limited": "The judge's provider is limiting requests",
    "outage": "The judge is unavailable",
    "timeout": "The judge did not answer in time",
}
CAUSES = _PASSING | {
    "credentials": "The judge has no valid credentials",
    "quota": "The quota or credit at the judge's provider is spent",
    "too_long": "The prompt is too long for the judge's model",
    "rejected": "The judge's provider rejected the request",
    "refusal": "The judge refused to answer",
    "blocked": "The provider's safety filter blocked the judge",
    "truncated": "The judge's reply was cut off",
    "unreadable": "The judge's reply is unreadable",
}
_CAUSE_OF_STATUS = {
    401: "credentials",
    402: "quota",
    403: "credentials",
    408: "timeout",
    413: "too_long",
    429: "rate_limited",
    499: "outage",  # the server cancelled the request
}
# Not the word "quota": Gemini and Azure use it for a limit per minute too.
_SPENT = re.compile(
    r"insufficient_quota|billing_hard_limit|budget_exceeded|PerDay|Too many tokens per day|credit balance"
    r"|credits are depleted|spend(?:ing)?[ _](?:limit|cap)|API usage limits"
)
_AZURE_HARMS = ("hate", "self_harm", "sexual", "violence")
_MAX_DETAIL = 400


class JudgeError(Exception):
    def __init__(
        self,
        cause: str,
        detail: str = "",
        *,
        retryable: bool | None = None,
        retry_after: float | None = None,
        for_harm: bool = False,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.detail = detail
        self.retryable = cause in _PASSING if retryable is None else retryable
        self.retry_after = retry_after
        """Seconds that the provider asked us to wait."""
        self.for_harm = for_harm
        """The provider's filter found the text harmful. Filters also stop quotations, and jailbreaks."""
        self.input_tokens = self.output_tokens = 0
        self.attempts: list[Attempt] = []

    def __str__(self) -> str:
        summary = CAUSES.get(self.cause, f"The judge failed ({self.cause})")
        # A server wrote much of the detail, and it ends up in logs and terminals.
        detail = " ".join("".join(char if char.isprintable() else " " for char in self.detail).split())
        if len(detail) > _MAX_DETAIL:
            detail = detail[:_MAX_DETAIL] + "…"
        return f"{summary}: {detail}" if detail else f"{summary}."


def error_for_status(status: int, fault: object, headers: Mapping[str, str]) -> JudgeError:
    """`fault` is the error object in the response, or else its text."""
    fields = fault if isinstance(fault, dict) else {}
    cause = _CAUSE_OF_STATUS.get(status, "outage" if status >= 500 else "rejected")
    if status in (400, 403, 429) and _SPENT.search(str(fault)):
        cause = "quota"
    elif status == 429 and "Request too large" in str(fault):  # more than a whole minute's tokens
        cause = "too_long"
    elif fields.get("code") == "content_filter":
        cause = "blocked"
    detail = f"HTTP {status}: {fields.get('message') or fault}"
    for_harm = cause == "blocked" and _is_harm(fields)
    return JudgeError(cause, detail, retry_after=_retry_after(headers), for_harm=for_harm)


def _is_harm(fault: Mapping[str, object]) -> bool:
    """Azure says which of its filters fired. A gateway may leave that out."""
    match fault:
        case {"innererror": {"content_filter_result": dict(filters)}}:
            return any(
                isinstance(each, dict) and each.get("filtered") for each in map(filters.get, _AZURE_HARMS)
            )
    return True


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Retry-After holds seconds or a date. OpenAI and Azure send a finer header as well, or instead."""
    if (milliseconds := headers.get("retry-after-ms", "")).replace(".", "", 1).isdecimal():
        return float(milliseconds) / 1000
    value = headers.get("retry-after", "")
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    date = parsedate_tz(value)
    return max(0.0, mktime_tz(date) - time()) if date else None
