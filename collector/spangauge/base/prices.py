"""What a model call costs: at the configured price, else at the one that is bundled with genai-prices.

The library finds the model and the prices in force. Its own arithmetic is too slow for every call of every
run, so the rates are kept here as floats.
"""

import re
from bisect import bisect_left
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from spangauge_scorers.core.run import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_LONGEST_NAME = 256
_MOST_REMEMBERED = 4096
_PERIOD_S = 1800
"""Listed prices change by date, or on the half hour for off-peak rates."""
_SELF_HOSTED = re.compile(r"ollama|(hosted_)?vllm|lm_?studio|llama[._]?cpp")


class Rates(msgspec.Struct, frozen=True):
    """US dollars for a million tokens. Without a rate of its own, a kind of token is input or output."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None
    reasoning: float | None = None
    request: float = 0.0
    """For a million requests."""

    def cost(self, usage: Usage) -> float:
        read, written = usage.input_tokens or 0, usage.output_tokens or 0
        total = self.request + read * self.input + written * self.output
        if usage.cached_tokens and self.cached_input is not None:
            total += usage.cached_tokens * (self.cached_input - self.input)
        if usage.cache_write_tokens and self.cache_write is not None:
            total += usage.cache_write_tokens * (self.cache_write - self.input)
        if usage.reasoning_tokens and self.reasoning is not None:
            total += usage.reasoning_tokens * (self.reasoning - self.output)
        return total / 1e6 if total > 0 else 0.0


class _Tiers(msgspec.Struct):
    """A prompt longer than `starts[n]` pays `rates[n + 1]` for all of its call's tokens."""

    starts: list[int]
    rates: list[Rates]


class _NoSuchName(Exception):
    """It is too long to be a model's. Raising keeps it out of the cache."""


Configured = tuple[tuple[str, Rates], ...]
"""Globs of model names, each with its rates. The first that matches applies."""


class PriceList:
    def __init__(self, configured: Configured) -> None:
        self._configured = [(glob.lower(), rates) for glob, rates in configured]
        self._tiers = lru_cache(_MOST_REMEMBERED)(self._find_tiers)

    def cost(
        self, names: tuple[str | None, ...], usage: Usage, at: float, provider: str = ""
    ) -> float | None:
        """The dollars for one call at the Unix time `at`. None if the model has no known price.

        `names` are the model as served, then as requested. A configured price for either beats the list.

        >>> price_list().cost(("gpt-4o-mini",), Usage(1_000_000, 0), at=1.75e9)
        0.15
        """
        try:
            tiers = self._tiers(names, provider, int(at) // _PERIOD_S)
        except _NoSuchName:
            return None
        if tiers is None:
            return None
        return tiers.rates[bisect_left(tiers.starts, usage.input_tokens or 0)].cost(usage)

    def _find_tiers(self, names: tuple[str | None, ...], provider: str, period: int) -> _Tiers | None:
        if any(name and len(name) > _LONGEST_NAME for name in (*names, provider)):
            raise _NoSuchName
        models = [name.strip().lower() for name in names if name]
        for glob, rates in self._configured:
            if any(model == glob or fnmatchcase(model, glob) for model in models):
                return _Tiers([], [rates])
        for model in models:
            if listed := _listed(model, provider.lower()):
                return _tiers_of(listed.get_prices(datetime.fromtimestamp(period * _PERIOD_S, UTC)))
        return None


@cache
def price_list(configured: Configured = ()) -> PriceList:
    """One list, and so one cache, for each set of configured prices."""
    return PriceList(configured)


@lru_cache(_MOST_REMEMBERED)
def _listed(name: str, provider: str) -> "ModelInfo | None":
    """Tries the provider that the span names, then one that prefixes the name, then the model's maker."""
    # Imported here since it takes half a second. The library's own look-up would keep every name for ever.
    from genai_prices.data import providers
    from genai_prices.data_snapshot import find_provider_by_id

    if _SELF_HOSTED.match(provider) or _SELF_HOSTED.match(name):
        return None
    name = name.rpartition("models/")[2] if re.search("(^|/)models/gemini", name) else name
    prefix, *rest = re.split("[/:]", name, maxsplit=1)
    places = [(find_provider_by_id(providers, provider), name)]
    if rest:
        places.append((find_provider_by_id(providers, prefix), rest[0]))
    if re.search(r"-v\d+:\d+$", name):
        places.append((find_provider_by_id(providers, "aws"), name))
    if ":" not in name:  # a tag, as in deepseek-r1:8b, marks a copy that its maker does not serve
        places += [(each, name) for each in providers if each.model_match and each.model_match.is_match(name)]
    found = (place.find_model(known_as, all_providers=providers) for place, known_as in places if place)
    return next(filter(None, found), None)


def _tiers_of(price: "ModelPrice") -> _Tiers | None:
    keys = ("input", "output", "cache_read", "cache_write", "output_reasoning")
    listed: list[Any] = [getattr(price, f"{key}_mtok") for key in keys]
    if listed[0] is None:  # it is priced by something other than tokens, or not at all
        return None
    starts = sorted({tier.start for each in listed for tier in getattr(each, "tiers", ())})
    request = 1000 * (_rate(price.requests_kcount, 0) or 0.0)
    rates = []
    for start in (-1, *starts):
        read, written, cached, cache_write, reasoning = (_rate(each, start + 1) for each in listed)
        rates.append(Rates(read or 0.0, written or 0.0, cached, cache_write, reasoning, request))
    return _Tiers(starts, rates)


def _rate(price: Any, prompt_tokens: int) -> float | None:
    if hasattr(price, "tiers"):
        price = next((tier.price for tier in price.tiers[::-1] if prompt_tokens > tier.start), price.base)
    return None if price is None else float(price)
