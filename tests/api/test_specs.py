import pytest

from muster.api.faults import InvalidSpec, parse
from muster.api.podgroup import CommunityPodGroupSpec, PodGroupSpec
from muster.api.profile import MAX_ARGS_BYTES, MAX_ARGS_DEPTH, ProfileSpec
from muster.api.selectors import NodeAffinity
from tests.api.cases import BAD_GROUPS, BAD_PROFILES, GOOD_GROUPS, GOOD_PROFILES, with_extender

GOOD = [(PodGroupSpec, spec) for spec in GOOD_GROUPS] + [(ProfileSpec, spec) for spec in GOOD_PROFILES]
BAD = [(PodGroupSpec, *case) for case in BAD_GROUPS] + [(ProfileSpec, *case) for case in BAD_PROFILES]


def refusal(model, data):
    with pytest.raises(InvalidSpec) as raised:
        parse(model, data)
    return str(raised.value)


@pytest.mark.parametrize(("model", "spec"), GOOD)
def test_a_good_spec_survives_being_written_and_read(model, spec):
    parsed = parse(model, spec)
    assert parse(model, parsed.model_dump(exclude_defaults=True)) == parsed


@pytest.mark.parametrize(("model", "spec", "field"), BAD)
def test_a_bad_spec_is_refused_by_field(model, spec, field):
    assert field in refusal(model, spec).partition(": ")[0]


def test_arguments_are_bounded_in_depth_and_size():
    def profile(depth, text=""):
        args = {"text": text}
        for _ in range(depth - 1):
            args = {"inner": args}
        return {"pluginConfig": [{"name": "A", "args": args}]}

    assert parse(ProfileSpec, profile(MAX_ARGS_DEPTH)).plugin_config
    assert "nested more than 32" in refusal(ProfileSpec, profile(MAX_ARGS_DEPTH + 1))
    assert "nested more than 32" in refusal(ProfileSpec, profile(5000))
    assert "larger than 256 KiB" in refusal(ProfileSpec, profile(1, "x" * MAX_ARGS_BYTES))


def test_extenders_share_neither_binding_nor_a_resource():
    twice = with_extender(bindVerb="bind", managedResources=[{"name": "a.io/b"}])["extenders"] * 2
    assert refusal(ProfileSpec, {"extenders": twice}) == (
        "extenders[1].bindVerb: only one extender may bind; "
        'extenders[1].managedResources[0].name: "a.io/b" is managed twice'
    )


def test_a_timeout_of_zero_means_the_default():
    assert parse(ProfileSpec, with_extender(httpTimeout="0s")).extenders[0].http_timeout == 5


def test_a_required_field_cannot_be_null():
    assert refusal(PodGroupSpec, {"minMember": None}) == "minMember: is required"


def test_the_community_group_is_read_leniently():
    assert parse(CommunityPodGroupSpec, {"queue": "a"}).min_member is None


@pytest.mark.parametrize(
    ("term", "fault"),
    [
        ({"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["x"]}]}, "must be one integer"),
        ({"matchExpressions": [{"key": "a", "operator": "NotIn"}]}, "must not be empty"),
        ({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a", "b"]}]}, "limit is 1"),
        ({"matchFields": [{"key": "spec.x", "operator": "In", "values": ["a"]}]}, 'must be "metadata.name"'),
    ],
)
def test_node_affinity_must_parse(term, fault):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    assert fault in refusal(NodeAffinity, required)
