import random

import httpx
import pytest

from tests.support.agent_runs import agent_runs
from tests.support.service import ServiceProcess, wait_until
from tests.support.traffic import Sender


@pytest.mark.slow
def test_a_thumb_sent_before_a_crash_is_scored_once_and_its_run_can_be_reviewed(tmp_path):
    request = agent_runs(random.Random(1), 1, broken=True)
    thumb = {"trace_id": request.resource_spans[0].scope_spans[0].spans[0].trace_id.hex(), "thumb": "down"}
    with ServiceProcess(tmp_path) as service, httpx.Client(trust_env=False) as client:

        def call(method, path, body=None, status=200):
            response = client.request(method, f"{service.web_url}/api/v1{path}", json=body)
            assert response.status_code == status, response.text
            return response.json()

        def outcomes():
            return {each["scorer"]: each["outcome"] for each in service.runs()[0]["scores"]}

        call("POST", "/feedback", thumb, 202)
        service.kill()
        service.start()
        with Sender(service) as sender:
            sender.send(request)
        wait_until(lambda: service.metric("spangauge_quality_samples", scorer="user_feedback"))
        assert outcomes()["user_feedback"] == "fail"
        call("POST", "/feedback", thumb | {"thumb": "up"}, 202)
        wait_until(lambda: outcomes()["user_feedback"] == "pass")
        assert service.metric("spangauge_scores_total", scorer="user_feedback") == 1
        assert service.metric("spangauge_quality_samples", scorer="user_feedback") == 1

        run = f"/runs/{service.runs()[0]['id']}"
        call("POST", f"{run}/review", {"scorer": "tool_errors", "agrees": True})
        call("PUT", f"{run}/correction", {"expected_tool_calls": ["find"]})
        review = call("PUT", f"/datasets/환불{run}")
        assert review["datasets"] == ["환불"]
        assert review["correction"]["expected_tool_calls"] == [{"name": "find"}]
        [agreement] = call("GET", "/agreement")["scorers"]
        assert (agreement["count"], agreement["true_fails"], agreement["kappa"]) == (1, 1, None)
        assert agreement["version"] == review["scores"][0]["version"] != ""
        assert call("DELETE", f"{run}/review?scorer=tool_errors")["scores"] == []
        call("DELETE", f"/datasets/환불{run}")
        call("GET", "/datasets/환불", status=404)
        call("PUT", "/runs/absent/correction", {}, 404)
        call("PUT", f"{run}/correction", {"expected_answer": "Yes."}, 422)
        assert "32 hexadecimal" in call("POST", "/feedback", thumb | {"trace_id": "17"}, 422)["detail"]
        assert "Agreement" in call("GET", "/openapi.json")["components"]["schemas"]
