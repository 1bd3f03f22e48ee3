"""Every recorded ADK case, through the real receivers and back out of the API."""

import itertools
import random
import re
from collections import defaultdict

import pytest

from tests.support.corpus import assert_runs_match, cases
from tests.support.service import ServiceProcess, wait_until
from tests.support.traffic import TRANSPORTS, Sender, scramble

CASES = cases("adk-")
WAYS = list(itertools.product(TRANSPORTS, ["as recorded", "scrambled"]))
TRACE_ID = re.compile(rb'("traceId":\s*")[0-9a-f]{2}')


def requests_of(case, way):
    """One service hears each case in every way, so the first byte of a trace id is made to say which."""
    prefix = b"%02x" % (WAYS.index(way) + 1)
    requests = [("logs", line) for line in case.log_lines] + [("traces", line) for line in case.trace_lines]
    requests = [(signal, TRACE_ID.sub(rb"\g<1>" + prefix, line)) for signal, line in requests]
    return scramble(requests, random.Random(f"{case.name} {way}")) if way[1] == "scrambled" else requests


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The runs by way and case."""
    config = {"assembly": {"missing_wait": "3s"}}
    with ServiceProcess(tmp_path_factory.mktemp("service"), config) as service, Sender(service) as sender:
        for way, case in itertools.product(WAYS, CASES):
            for signal, line in requests_of(case, way):
                sender.send_line(signal, line, way[0])
        expected = len(WAYS) * sum(len(case.expected["runs"]) for case in CASES)
        wait_until(
            lambda: (service.metric("spangauge_runs_total") or 0) >= expected, "the runs", interval=0.25
        )
        runs = service.runs()

    recorded = {
        run["trace_id"][2:]: (case, run["trace_id"]) for case in CASES for run in case.expected["runs"]
    }
    found = defaultdict(list)
    for run in runs:
        case, trace_id = recorded[run["trace_id"][2:]]
        way = WAYS[int(run["trace_id"][:2], 16) - 1]
        found[way, case.name].append(run | {"trace_id": trace_id})
    return found


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS, ids=" ".join)
def test_each_case_gives_its_expected_runs(stored, way):
    for case in CASES:
        assert_runs_match(stored[way, case.name], case)
