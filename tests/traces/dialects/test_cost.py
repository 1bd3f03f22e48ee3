from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

from spangauge.base.prices import price_list
from spangauge.config import Settings
from spangauge.detection.behaviour.measures import MEASURES
from spangauge.worker.counters import RunCounters
from spangauge_scorers import Budget, Usage
from tests.traces.dialects.recorded import rebuilt, span

NOW = datetime(2026, 6, 1, 2, 10, tzinfo=UTC)


def call(model, read=1000, written=100, **more):
    counts = {"gen_ai.usage.input_tokens": read, "gen_ai.usage.output_tokens": written}
    return {"gen_ai.request.model": model} | counts | more


def run_of(*calls, root=None, **options):
    models = [span(number, 1, "chat", each) for number, each in enumerate(calls, 2)]
    return rebuilt([span(1, None, "invoke_agent", root, end=99), *models], **options).run


@pytest.mark.parametrize("read", [1000, 200_000, 200_001, 300_000])
def test_the_arithmetic_agrees_with_the_librarys(read):
    theirs = genai_prices.Usage(
        input_tokens=read,
        output_tokens=90,
        cache_read_tokens=300,
        cache_write_tokens=200,
        output_reasoning_tokens=40,
    )
    checked = 0
    for provider in providers:
        if provider.id not in ("anthropic", "google", "openai", "deepseek", "perplexity", "x-ai"):
            continue
        for model in provider.models:
            ours = price_list().cost((model.id,), Usage(read, 90, 300, 200, 40), NOW.timestamp(), provider.id)
            if ours is not None and provider.find_model(model.id) is model:
                price = model.calc_price(theirs, provider, genai_request_timestamp=NOW)
                assert ours == pytest.approx(float(price.total_price)), model.id
                checked += 1
    assert checked > 100


@pytest.mark.parametrize(
    "name",
    [
        "GPT-4o-mini",
        "openai/gpt-4o-mini",
        "openai:gpt-4o-mini",
        "openrouter/openai/gpt-4o-mini",
        "models/gemini-2.5-flash",
        "gemini/gemini-2.5-flash",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    ],
)
def test_a_model_is_found_as_frameworks_name_it(name):
    assert run_of(call(name, **{"gen_ai.system": "langchain"})).cost_usd > 0


@pytest.mark.parametrize(
    "unknown",
    [
        call("our-own"),
        call("deepseek-r1:8b"),
        call("ollama_chat/deepseek-r1"),
        call("gpt-oss-20b", **{"gen_ai.provider.name": "ollama"}),
        call("our-own", **{"gen_ai.usage.cost": 0}),
        call("our-own", **{"gen_ai.usage.cost": "NaN"}),
        call("our-own", **{"gen_ai.usage.cost": -1}),
        call("gpt-4o-mini-" + "x" * 300),
        {"gen_ai.request.model": "gpt-4o"},
    ],
)
def test_one_unknown_call_leaves_the_run_without_a_cost(unknown):
    run = run_of(call("gpt-4o-mini"), unknown)
    assert (run.cost_usd, MEASURES["cost"].of(run)) == (None, None)
    assert run.cost_by_model == {"gpt-4o-mini": pytest.approx(0.00021)}
    assert Budget(max_cost_usd=1)(run=run).outcome == "skipped"
    assert Budget(max_cost_usd=0.0002)(run=run).outcome == "fail"


def test_short_prompts_do_not_add_up_to_the_rate_of_a_long_one():
    short = call("gemini-2.5-pro", 150_000, 0)
    assert run_of(short, short).cost_usd == pytest.approx(0.375)
    assert run_of(call("gemini-2.5-pro", 300_000, 0)).cost_usd == pytest.approx(0.75)


@pytest.mark.parametrize(
    "stated",
    [
        {"operation.cost": 0.5},
        {"llm.cost.total": "0.5"},
        {"langfuse.observation.cost_details": {"input": 0.25, "output": 0.25}},
        {"mlflow.llm.cost": {"input_cost": 0.1, "total_cost": 0.5}},
    ],
)
def test_a_stated_cost_is_believed_and_counted_once(stated):
    assert run_of(call("gpt-4o", **stated)).cost_usd == 0.5
    assert run_of(call("gpt-4o", **stated), root=stated).cost_usd == 0.5
    assert run_of(call("our-own"), root=stated).cost_by_model == {"our-own": 0.5}


def test_a_configured_price_beats_the_list_under_either_name():
    prices = Settings(prices={"model": "GPT-4o", "input": 1, "output": 2, "cached_input": 0}).price_list()
    more = {"gen_ai.response.model": "gpt-4o-2024-08-06", "gen_ai.usage.cache_read.input_tokens": 400}
    assert run_of(call("gpt-4o", **more), prices=prices).cost_usd == pytest.approx(0.0008)


def test_metrics_have_each_models_cost_and_name_those_without_one():
    counters = RunCounters(100)
    counters.count([(run_of(call("gpt-4o-mini"), call("gpt-4o"), call("our-own")), [])] * 2)
    found = {
        (sample.name, sample.labels["model"]): sample.value
        for family in counters.collect()
        for sample in family.samples
        if "model" in sample.labels
    }
    assert found == {
        ("spangauge_cost_usd_total", "gpt-4o-mini"): pytest.approx(0.00042),
        ("spangauge_cost_usd_total", "gpt-4o"): pytest.approx(0.007),
        ("spangauge_runs_unpriced_total", "our-own"): 2,
    }


def test_the_mean_cost_leaves_out_runs_whose_cost_is_unknown():
    counters = RunCounters(100)
    counters.count([(run_of(call("gpt-4o")), []), (run_of(call("gpt-4o"), call("our-own")), [])])
    found = {sample.name: sample.value for family in counters.collect() for sample in family.samples}
    assert found["spangauge_run_cost_usd_sum"] == pytest.approx(0.0035)
    assert found["spangauge_run_cost_usd_count"] == 1
