import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from spangauge.base.process.baton import Baton

LONG_S = 10.0


def test_steps_do_not_overlap():
    baton, inside, seen = Baton(LONG_S), [], set()

    def step(number):
        inside.append(number)
        threading.Event().wait(0.0001)
        seen.add(len(inside))
        return inside.pop()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(baton.around(step), range(100))) == list(range(100))
    assert seen == {1}


def test_a_stuck_step_holds_up_no_other_for_long():
    baton, began, may_end = Baton(0.01), threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        stuck = pool.submit(baton.around(lambda: began.set() or may_end.wait(LONG_S)))
        began.wait(LONG_S)
        baton.around(may_end.set)()
        assert stuck.result()


@pytest.mark.timeout(LONG_S)
def test_the_wait_for_a_stuck_step_is_not_repeated_at_each_of_the_others_steps():
    baton = Baton(0.05)
    quick = baton.around(abs)
    assert baton.around(lambda: sum(map(quick, [1] * 1000)))() == 1000


@pytest.mark.timeout(LONG_S)
def test_a_step_that_fails_passes_the_baton_on():
    baton = Baton(3600.0)
    with pytest.raises(ZeroDivisionError):
        baton.around(divmod)(1, 0)
    assert baton.around(divmod)(7, 2) == (3, 1)
