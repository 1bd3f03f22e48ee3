"""spangauge's own health, and what its judges cost."""

from grafana_foundation_sdk.builders import stat, timeseries
from grafana_foundation_sdk.builders.dashboard import Dashboard

from .panels import FLEET_POINTS, SHARE, chart, lay_out, number, page, recorded_chart
from .queries import Scope

ALL = Scope()


def build() -> Dashboard:
    board = page("health", "Health and cost", "Whether spangauge keeps up, and what its judges cost.")
    return lay_out(
        board,
        {"Ingest": _ingest(), "Judge cost": _cost(), "Judges and jobs": _jobs(), "Resources": _resources()},
    )


def _per_minute(title: str, description: str, metric: str, *labels: str) -> timeseries.Panel:
    legend = " ".join(f"{{{{{label}}}}}" for label in labels)
    lines = {legend: f"60 * {ALL.rate(metric, ', '.join(labels))}"}
    return chart(title, description, "cpm", lines).max_data_points(FLEET_POINTS)


def _ingest() -> list[timeseries.Panel]:
    unused = {
        "spans rejected: {{reason}}": "spans_rejected_total",
        "spans ignored: {{reason}}": "spans_ignored_total",
        "traces ignored: {{reason}}": "traces_ignored_total",
    }
    return [
        _per_minute("Spans received", "Committed to the inbox.", "spans_received_total", "transport"),
        recorded_chart(
            "Runs stored",
            "By status, averaged over 15 minutes.",
            "cpm",
            {"{{status}}": f"{ALL.recorded('all_runs_15m', 'status')} / 15"},
        ),
        _per_minute("Requests refused", "As a whole, by reason.", "requests_refused_total", "reason"),
        chart(
            "Inbox delay",
            "How long the oldest unread request has waited.",
            "s",
            {"delay": ALL.gauge("inbox_age_seconds")},
        ),
        chart(
            "Inbox space used",
            "At 100%, requests are refused.",
            SHARE,
            {"used": "max(spangauge_inbox_size_bytes / spangauge_inbox_capacity_bytes)"},
        ),
        chart(
            "Telemetry not used",
            "Invalid, repeated or late spans, and traces that gave no run.",
            "cpm",
            {legend: f"60 * {ALL.rate(metric, 'reason')}" for legend, metric in unused.items()},
        ),
    ]


def _cost() -> list[stat.Panel | timeseries.Panel]:
    left = " / ".join(ALL.gauge(f"judge_budget_{part}", "unit, period") for part in ("remaining", "limit"))
    return [
        number(
            "Estimated cost",
            "In this time range, of the judges whose model has a price.",
            "currencyUSD",
            ALL.total("judge_cost_usd_total"),
        ),
        number(
            "Judge calls", "In this time range, retries included.", "short", ALL.total("judge_calls_total")
        ),
        number("Judge tokens", "In this time range.", "short", ALL.total("judge_tokens_total")),
        number("Budget left", "Of the cap that is nearest.", SHARE, f"min({left})").no_value("No cap"),
        chart(
            "Estimated cost an hour",
            "At listed or configured prices.",
            "currencyUSD",
            {"{{scorer}}": f"3600 * {ALL.rate('judge_cost_usd_total', 'scorer')}"},
        ),
        _per_minute("Tokens", "As judges report them.", "judge_tokens_total", "scorer", "direction"),
        chart("Budget left", "Of each cap.", SHARE, {"{{unit}} per {{period}}": left}).max(1),
    ]


def _jobs() -> list[timeseries.Panel]:
    return [
        chart(
            "Judge latency",
            "The 95th percentile of a request.",
            "s",
            {"{{scorer}}": ALL.quantile(0.95, "judge_latency_seconds", "scorer")},
        ),
        _per_minute("Judge errors", "Even if a retry succeeded.", "judge_errors_total", "scorer", "cause"),
        _per_minute(
            "Scorer errors", "Scores that ended in an error.", "score_errors_total", "scorer", "reason"
        ),
        chart(
            "Jobs waiting",
            "Runs that wait for a scorer.",
            "short",
            {"{{scorer}}": ALL.gauge("job_queue_depth", "scorer")},
        ),
        chart(
            "Oldest job",
            "How long it has waited.",
            "s",
            {"{{scorer}}": ALL.gauge("job_queue_age_seconds", "scorer")},
        ),
        _per_minute(
            "Runs left out", "That a judge or custom scorer will not score.", "runs_omitted_total", "reason"
        ),
    ]


def _resources() -> list[timeseries.Panel]:
    def of_all_processes(query: str) -> str:
        return f"sum({query} and on (job, instance) spangauge_info)"

    cpu = of_all_processes("rate(process_cpu_seconds_total[$__rate_interval])")
    memory = {
        "resident": of_all_processes("process_resident_memory_bytes"),
        "open traces": "sum(spangauge_open_trace_bytes)",
    }
    panels = [
        chart("CPU", "Cores in use by all processes.", "short", {"cores": cpu}),
        chart("Memory", "Of all processes.", "bytes", memory),
        chart(
            "Store",
            "Retention keeps it within `retention.max_size`.",
            "bytes",
            {"size": ALL.gauge("store_size_bytes")},
        ),
        _per_minute(
            "Evaluation events",
            "Empty unless `evaluation_events.endpoint` is set.",
            "evaluation_events_total",
            "outcome",
        ),
    ]
    return [panel.span(6) for panel in panels]
