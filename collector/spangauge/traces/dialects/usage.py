"""Tokens and cost: what each model call reports, and a run's sums in all and by model."""

from spangauge.base.prices import PriceList
from spangauge.traces.dialects.cost import priced_cost, stated_cost
from spangauge.traces.dialects.placed import Placed
from spangauge.traces.dialects.step import Step
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.run import Run, Usage

UNKNOWN_MODEL = "unknown"


def sum_usage(run: Run, root: Span | None, models: list[Placed], prices: PriceList) -> None:
    by_model, costs = run.usage_by_model, run.cost_by_model
    all_priced, any_stated = True, False
    for placed in models:
        model = placed.step
        name = model.served_model or model.requested_model or UNKNOWN_MODEL
        usage = _usage_of(model)
        has_tokens = model.input_tokens is not None or model.output_tokens is not None
        if model.stated_cost:
            any_stated = True
        # A call that failed has no tokens to report.
        if (cost := model.stated_cost or priced_cost(model, usage, prices)) is not None:
            costs[name] = costs.get(name, 0.0) + cost
        elif has_tokens or not model.span.failed:
            all_priced = False
        if model.input_tokens is None or model.output_tokens is None:
            run.usage_partial = run.usage_partial or not model.span.failed
        if has_tokens and (total := by_model.setdefault(name, usage)) is not usage:
            _add(total, usage)
    for usage in by_model.values():
        _add(run.usage, usage)
    if root and not any_stated and (whole := stated_cost(root.attributes)):
        run.cost_usd = whole
        run.cost_by_model = {next(iter(by_model)) if len(by_model) == 1 else UNKNOWN_MODEL: whole}
    elif costs and all_priced:
        run.cost_usd = round(sum(costs.values()) * 1e12) / 1e12  # far quicker than rounding to digits


def _usage_of(model: Step) -> Usage:
    """Some providers count cached and reasoning tokens apart. Only the arithmetic shows which."""
    read, written = model.input_tokens, model.output_tokens
    if not (model.total_tokens or model.cached_tokens or model.cache_write_tokens or model.reasoning_tokens):
        return Usage(read, written, model.cached_tokens, model.cache_write_tokens, model.reasoning_tokens)
    cached = (model.cached_tokens or 0) + (model.cache_write_tokens or 0)
    reasoning = model.reasoning_tokens or 0
    beyond = (model.total_tokens or 0) - (read or 0) - (written or 0)
    if read is not None and (
        read < cached or (beyond != reasoning and beyond in (cached, cached + reasoning))
    ):
        read, beyond = read + cached, beyond - cached
    # Gemini's thoughts are billed as output, and some instrumentations leave them in the total alone.
    if written is not None and beyond > 0 and model.reasoning_tokens in (None, beyond):
        written += beyond
    elif written is not None and written < reasoning:
        written += reasoning
    return Usage(read, written, model.cached_tokens, model.cache_write_tokens, model.reasoning_tokens)


def _add(total: Usage, more: Usage) -> None:
    if more.input_tokens is not None:
        total.input_tokens = (total.input_tokens or 0) + more.input_tokens
    if more.output_tokens is not None:
        total.output_tokens = (total.output_tokens or 0) + more.output_tokens
    if more.cached_tokens is not None:
        total.cached_tokens = (total.cached_tokens or 0) + more.cached_tokens
    if more.cache_write_tokens is not None:
        total.cache_write_tokens = (total.cache_write_tokens or 0) + more.cache_write_tokens
    if more.reasoning_tokens is not None:
        total.reasoning_tokens = (total.reasoning_tokens or 0) + more.reasoning_tokens
