"""The base of the plugins that ship with muster."""

from muster.framework import Plugin
from muster.state.cluster import Cluster
from muster.state.nodes import NodeTable


class BuiltInPlugin(Plugin):
    """A plugin that may use the whole of the scheduler's state, and not only its public views."""

    cluster: Cluster
    nodes: NodeTable
