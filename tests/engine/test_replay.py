from benchmarks.replay import compare


def test_in_a_stream_of_small_jobs_gangs_start_within_the_bound_only_if_room_is_kept():
    off, on, backfilled = compare(nodes=6, hours=11, load=0.8, seed=0).values()
    assert off.gangs_past_bound
    for outcome in (on, backfilled):
        assert (outcome.gangs_started, outcome.gangs_past_bound) == (3, 0)
    assert backfilled.small_wait < on.small_wait
