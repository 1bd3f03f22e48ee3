import pytest

from spangauge.base.process.giving_way import LONG_STEP_S, LOOK_EVERY_S, giving_way


def pause_after(step_s, others_share, others_until_s=60.0):
    """How long a thread stands aside while the others use this share of a core."""
    own = others = paused = 0.0

    def sleep(seconds):
        nonlocal others, paused
        others += seconds * others_share * (paused < others_until_s)
        paused += seconds

    with giving_way(lambda: own, lambda: own + others, sleep):
        own += step_s
    return paused


def test_it_stands_aside_until_a_burst_is_over():
    assert pause_after(0.5, 0.6, others_until_s=0.2) == pytest.approx(0.2, abs=2.5 * LOOK_EVERY_S)


def test_a_burst_that_never_ends_leaves_it_half_of_the_time():
    assert pause_after(0.5, 1.0) == pytest.approx(0.5, abs=1.5 * LOOK_EVERY_S)


@pytest.mark.parametrize("others_share", [0.0, 0.05])
def test_light_traffic_hardly_slows_the_work_on_a_backlog(others_share):
    assert pause_after(0.5, others_share) == LOOK_EVERY_S


def test_a_short_step_has_no_pause():
    assert pause_after(LONG_STEP_S / 2, 1.0) == 0
