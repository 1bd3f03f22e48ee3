"""What a run's model calls cost: as their spans state it, else by their tokens."""

from spangauge.base.prices import PriceList
from spangauge.traces.dialects.step import Step
from spangauge.traces.dialects.values import first_of, mapping
from spangauge.traces.otlp.records import Attributes
from spangauge_scorers.core.run import Usage

_AMOUNTS = ("gen_ai.usage.cost", "operation.cost", "llm.cost.total", "gen_ai.cost.total_cost", "cost_usd")
_BREAKDOWNS = ("langfuse.observation.cost_details", "mlflow.llm.cost")
COST_KEYS = frozenset(_AMOUNTS + _BREAKDOWNS)
_PROVIDERS = ("gen_ai.provider.name", "llm.provider", "gen_ai.system", "ai.model.provider", "llm.system")
_MOST_USD = 1e6


def stated_cost(attributes: Attributes) -> float | None:
    """Zero states nothing: emitters write it for a model that they have no price for."""
    if COST_KEYS.isdisjoint(attributes):
        return None
    amounts = [_dollars(attributes.get(key)) for key in _AMOUNTS]
    for key in _BREAKDOWNS:
        parts = mapping(attributes.get(key)) or {}
        amounts.append(_dollars(first_of(parts, "total", "total_cost")) or sum(map(_dollars, parts.values())))
    return next(filter(None, amounts), None)


def priced_cost(model: Step, usage: Usage, prices: PriceList) -> float | None:
    """Each call is priced alone, since a long prompt may pay a higher rate."""
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    attributes, provider = model.span.attributes, None
    for key in _PROVIDERS:
        if (provider := attributes.get(key)) is not None:
            break
    names = model.served_model, model.requested_model
    return prices.cost(names, usage, model.span.start_ns / 1e9, provider if type(provider) is str else "")


def _dollars(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return 0.0
    try:
        return amount if 0 < (amount := float(value)) < _MOST_USD else 0.0
    except (ValueError, OverflowError):
        return 0.0
