import json
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from muster.kube.framing import MAX_DEPTH, LineSplitter, prune


@given(st.text("ab\n").map(str.encode), st.lists(st.integers(0, 40)))
def test_lines_do_not_depend_on_where_chunks_end(stream, cuts):
    splitter = LineSplitter()
    chunks = [stream[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    assert [line for chunk in chunks for line in splitter.feed(chunk)] == stream.split(b"\n")[:-1]


def test_pruning_cuts_only_what_is_too_deep():
    def nested(depth, core):
        return "[" * depth + core + "]" * depth

    text = json.dumps('\\"' + "[" * 500)
    document = f'{{"text": {text}, "deep": {nested(9000, text)}, "after": [1]}}'
    assert json.loads(prune(document.encode())) == {
        "text": json.loads(text),
        "deep": json.loads(nested(MAX_DEPTH - 1, "null")),
        "after": [1],
    }
