from muster.framework import Model, Node, NodeScorePlugin, Pod, Reads


class CheapestNodeArgs(Model):
    label: str = "example.com/cost"
    """The node label that holds a cost from 0 to 100."""


class CheapestNode(NodeScorePlugin):
    """Prefers the nodes that cost least. One that states no cost comes last."""

    Args = CheapestNodeArgs
    reads = Reads.NODE  # So a score is remembered until its node changes.

    def score_node(self, pod: Pod, node: Node, placed: list[Pod]) -> int:
        cost = node.labels.get(self.args.label, "")
        return 100 - min(int(cost), 100) if cost.isdecimal() else 0
