import pytest

from muster.sandbox.lifecycle import (
    EXIT_CODE,
    RUN_SECONDS,
    SHUTDOWN_EXIT_CODE,
    SHUTDOWN_SECONDS,
    Ending,
    ending,
)
from tests.builders import pod


@pytest.mark.parametrize(
    ("annotations", "spec", "deleted", "expected"),
    [
        pytest.param({}, {}, None, None, id="runs for ever"),
        pytest.param({RUN_SECONDS: "2.5"}, {}, None, Ending(102.5, 0), id="succeeds"),
        pytest.param({RUN_SECONDS: "0", EXIT_CODE: "3"}, {}, None, Ending(100, 3), id="fails"),
        pytest.param({RUN_SECONDS: "1"}, {"restartPolicy": "Always"}, None, None, id="is restarted"),
        pytest.param(
            {RUN_SECONDS: "1", EXIT_CODE: "1"}, {"restartPolicy": "OnFailure"}, None, None, id="is retried"
        ),
        pytest.param({RUN_SECONDS: "soon"}, {}, None, None, id="not a number"),
        pytest.param({RUN_SECONDS: "1", EXIT_CODE: "inf"}, {}, None, Ending(101, 0), id="not finite"),
        pytest.param(
            {}, {"activeDeadlineSeconds": 9}, None, Ending(109, 143, "DeadlineExceeded"), id="deadline"
        ),
        pytest.param({}, {}, 110, Ending(110, 143), id="deleted"),
        pytest.param({SHUTDOWN_SECONDS: "5"}, {}, 110, Ending(115, 143), id="slow to stop"),
        pytest.param({SHUTDOWN_SECONDS: "99"}, {}, 110, Ending(140, 137), id="outlasts its grace"),
        pytest.param({SHUTDOWN_EXIT_CODE: "0"}, {}, 110, Ending(110, 0), id="stops cleanly"),
        pytest.param(
            {SHUTDOWN_EXIT_CODE: "0", SHUTDOWN_SECONDS: "99"}, {}, 110, Ending(140, 137), id="is killed first"
        ),
    ],
)
def test_how_a_pod_ends(annotations, spec, deleted, expected):
    subject = pod("p", annotations=annotations, **{"restartPolicy": "Never", **spec})
    subject["metadata"]["deletionGracePeriodSeconds"] = 30
    assert ending(subject, 100, deleted) == expected
