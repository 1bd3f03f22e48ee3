from spangauge.store.cleanup import ReplayMark


def test_a_process_learns_how_long_no_worker_ran_before_it(database):
    first, second = ReplayMark(database), ReplayMark(database)
    first.take_over(1000)
    first.note(1095, 1100)
    assert second.take_over(1400) == 1400
    second.note(1495, 1500)
    second.take_over(1600)
    assert (first.unwatched, second.unwatched) == (None, (1100, 1400))
