import json

import pytest

from muster.service.extenders import protocol

OFFERED = ["a", "b"]


def encoded(reply):
    return json.dumps(reply).encode()


@pytest.mark.parametrize(
    ("reply", "rejected"),
    [
        pytest.param({"nodenames": ["a"], "FAILEDNODES": {"b": "full"}}, {"b": "full"}, id="any case"),
        pytest.param(
            {"NodeNames": None, "nodes": {"Items": [{"Metadata": {"Name": "b"}}]}},
            {"a": ""},
            id="whole nodes",
        ),
        pytest.param({"NodeNames": ["a", "b"], "FailedNodes": {"a": "full"}}, {"a": "full"}, id="both ways"),
        pytest.param(
            {"NodeNames": ["a"], "FailedAndUnresolvableNodes": {"b": "old", "z": "?"}},
            {"b": "old"},
            id="unresolvable",
        ),
        pytest.param(
            {"NodeNames": ["a"], "FailedNodes": {"b": "one\n\x1b[2Jline"}},
            {"b": "one [2Jline"},
            id="control characters",
        ),
        pytest.param(None, {"a": "", "b": ""}, id="null"),
    ],
)
def test_a_node_passes_only_if_it_is_clearly_accepted(reply, rejected):
    assert protocol.rejections(encoded(reply), OFFERED, node_cache_capable=True) == rejected


def test_names_count_only_from_an_extender_that_is_node_cache_capable():
    assert (
        list(protocol.rejections(encoded({"NodeNames": OFFERED}), OFFERED, node_cache_capable=False))
        == OFFERED
    )


def test_a_reason_for_each_node_does_not_flood_the_message():
    names = [f"node-{index}" for index in range(1000)]
    rejected = protocol.rejections(
        encoded({"FailedNodes": {name: name * 100 for name in names}}), names, True
    )
    assert len(rejected) == 1000
    assert sum(map(len, set(rejected.values()))) <= 4096


def test_scores_for_other_nodes_are_dropped():
    reply = [{"host": "a", "score": 7}, {"Host": "z", "Score": 10}]
    assert protocol.scores(encoded(reply), OFFERED) == {"a": 7}


def test_a_node_without_victims_is_no_candidate():
    reply = {"nodeNameToMetaVictims": {"a": {"pods": [{"uid": "1"}]}, "b": {"Pods": None}}}
    assert protocol.victims(encoded(reply), OFFERED) == {"a": {"1"}}


@pytest.mark.parametrize(
    ("read", "body"),
    [
        (protocol.scores, b'[{"Host": "a", "Score": 1.5}]'),
        (protocol.scores, b"{}"),
        (protocol.scores, b'[{"Host": "\xff"}]'),
        (protocol.victims, b""),
        (protocol.victims, b'{"NodeNameToMetaVictims": {"z": {"Pods": [{"UID": "1"}]}}}'),
        (protocol.victims, b'{"NodeNameToMetaVictims": {"a": {"Pods": ["1"]}}}'),
    ],
)
def test_a_malformed_reply_is_refused(read, body):
    with pytest.raises(protocol.BadReply):
        read(body, OFFERED)
