"""Sends hand-made spans to a real service, and compares the outcome with that of the same spans at once."""

import itertools
import json
from contextlib import closing
from zlib import crc32

from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from spangauge.store import open_database
from tests.support.service import wait_until
from tests.support.totals import Summaries
from tests.support.wire import spans_request
from tests.system.limits.sending import post

QUICK = {"assembly": {"settle": "200ms", "missing_wait": "1s", "parent_wait": "1s", "idle_timeout": "2s"}}
GAUGES = ("spangauge_quality_samples", "spangauge_quality_pass_ratio", "spangauge_degraded")
_numbers = itertools.count()


class Shop:
    """A service name and trace ids of its own, so that tests can share a process."""

    def __init__(self, service):
        self.service, self.name, self.sent = service, f"shop-{next(_numbers)}", []
        self._prefix = crc32(self.name.encode()).to_bytes(4)

    def trace_id(self, span):
        return self._prefix + span.trace_id[4:]

    def send(self, spans):
        own = [replace(s, trace_id=self.trace_id(s), resource={"service.name": self.name}) for s in spans]
        answer = post(self.service.http_url, spans_request(own).SerializeToString())
        assert (answer.status_code, answer.content) == (200, b"")
        self.sent += spans

    def runs(self):
        """Without what tells one shop from another."""
        found = self.service.runs(service_name=self.name)
        text = json.dumps(sorted(found, key=lambda run: run["id"]))
        return json.loads(text.replace(f'"{self._prefix.hex()}', '"').replace(f'"{self.name}"', '"shop"'))

    def wait_for(self, *statuses):
        def stored():
            runs = self.runs()
            found = ["ok" if run["complete"] else "incomplete" for run in runs]
            return runs if found == list(statuses) else None

        return wait_until(stored, f"runs that are {set(statuses)}", interval=0.2)

    def gauges(self):
        return {
            (sample.name, sample.labels["agent"], sample.labels["scorer"]): sample.value
            for family in text_string_to_metric_families(self.service.metrics_text())
            for sample in family.samples
            if sample.name in GAUGES and sample.labels["service_name"] == self.name and sample.value
        }

    def totals(self):
        with closing(open_database(self.service.data_dir / "store.db")) as database:
            summaries = Summaries(database)
            return {
                each.key.agent: (+each.statuses, {c.scorer: c.outcomes for c in summaries.coverage(each.key)})
                for each in summaries.agents()
                if each.key.service_name == self.name
            }

    def monitored(self):
        return self.service.metric("spangauge_quality_samples", service_name=self.name, scorer="completion")

    def assert_as_if_at_once(self, count=1, service=None, cut=0):
        """Returns the runs. Spans that do not fit in one request go in two, the second from `cut` on."""
        twin = Shop(service or self.service)
        if cut:
            twin.send(self.sent[:cut])
        twin.send(self.sent[cut:])
        for shop in (twin, self):
            wait_until(
                lambda shop=shop: shop.monitored() == count, f"{count} runs in the gauges", interval=0.2
            )
        runs = self.wait_for(*["ok"] * count)
        assert runs == twin.runs()
        assert self.totals() == twin.totals() != {}
        wait_until(lambda: self.gauges() == twin.gauges(), "the same gauges", timeout=10, interval=0.2)
        return runs


def outcome(run, scorer):
    return next(score["outcome"] for score in run["scores"] if score["scorer"] == scorer)
