"""Long histories and a shared Collector's web spans, each beside the bare loop on the same bytes."""

from benchmarks.service.bare_loop import bare_loop
from benchmarks.service.coding_agents import AGENTS, coding_steps
from benchmarks.service.load import Load
from benchmarks.service.report import at_most, print_figures, print_table
from benchmarks.service.senders import paced
from benchmarks.service.subject import warm_subject
from benchmarks.service.usage import cpu_seconds, memory_samples
from benchmarks.service.web_spans import RUNS_PER_REQUEST, web_mix

CODING_S = 12
"""The agents work for long enough that their open runs are saved on the way."""
WEB_SHARE = 4
"""The mix holds one run for so many of --runs."""


def measure_coding_agents(_options):
    load = Load()
    by_agent = [list(load.pack(steps, size=1)) for steps in zip(*coding_steps(), strict=True)]
    on_time = [(request for _, request in paced(own, len(own) / CODING_S)) for own in by_agent]
    _compare([request for own in by_agent for request in own], on_time, AGENTS)


def measure_web_mix(options):
    load, runs = Load(), options.runs // WEB_SHARE // RUNS_PER_REQUEST * RUNS_PER_REQUEST
    requests = list(web_mix(load, runs))
    _compare(requests, [requests], runs)


def _compare(requests, by_sender, runs):
    """The bare loop runs before and after, since the machine's speed may change meanwhile."""
    bare = bare_loop(requests)
    with warm_subject() as subject, memory_samples(subject.process.pid) as memory:
        cpu_before = cpu_seconds(subject.process.pid)
        subject.ingest_shares(by_sender, runs, 0, "HTTP")
        subject.wait_until_nothing_is_open()
        cpu_s = cpu_seconds(subject.process.pid) - cpu_before
        subject.require_full_scoring(["completion"])
    bare = bare._replace(cpu_s=(bare.cpu_s + bare_loop(requests).cpu_s) / 2)
    sent = f"{sum(map(len, requests)) / 1e6:,.0f} MB"
    ours = bare._replace(cpu_s=cpu_s)
    rows = [
        (name, f"{cost.spans:,.0f}", sent, f"{cost.cpu_s:.2f} s", f"{cost.per_cpu_second:,.0f}")
        for name, cost in (("spangauge", ours), ("Bare loop", bare))
    ]
    print_table(("Receiver", "Spans", "Sent", "CPU", "Spans per CPU-second"), rows)
    print_figures(
        at_most("CPU against the bare loop", ours.cpu_s / bare.cpu_s, 3, "×", 1),
        at_most("Peak memory", max(memory), 400, " MB", 0),
    )
