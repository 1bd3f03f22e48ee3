import pytest

from spangauge.web.pages.timeline import timeline
from spangauge_scorers import Run, ToolCall


@pytest.mark.parametrize(("branch", "is_recovered"), [("left", True), ("right", False)])
def test_a_call_in_another_branch_is_no_recovery(branch, is_recovered):
    failed = ToolCall(name="find", failed=True, step=0, branch=["fork", "left"])
    later = ToolCall(name="find", failed=False, step=1, branch=["fork", branch])
    assert timeline(Run(tool_calls=[failed, later])).rows[0].is_recovered == is_recovered
