"""How a feature that has objects of its own, such as volumes, joins the differential test."""

UID_PREFIX = "uid-of:"


def uid_of(pod):
    """Stands for a pod's UID in the manifest of anything but a pod."""
    return f"{UID_PREFIX}{pod['metadata']['name']}"


class Generator:
    """One is made for each cluster that has the feature. It draws all its randomness from `self.rng`.

    Every manifest is stored before kube-scheduler starts, pods first. A `status` is written through the
    subresource, and any `metadata.deletionTimestamp` has the object deleted as far as finalizers allow.
    No controller runs.
    """

    share = 0.3
    """Of the clusters that have the feature."""
    written = ()
    """The kinds, by name, that kube-scheduler writes. They are read again after each decorated pod."""

    def __init__(self, rng):
        self.rng = rng

    def configure(self, profile):
        """May change a profile's `plugins`, a dict of extension points, and its list `pluginConfig`."""

    def populate(self, nodes, placed):
        """Returns manifests to add. It may change the nodes, and the pods that are placed on them."""
        return []

    def decorate(self, pod):
        """May change a pending pod. Returns the manifests that it needs, or None if it was left alone.

        The pod must get past PreEnqueue, and through PreBind without a controller's help.
        """

    def verdict(self, sentence):
        """A "0/N nodes are available: ..." of muster's, less the detail that it adds on purpose."""
        return sentence

    def check(self, decision):
        """Yields a sentence for each further disagreement about a decorated pod, once it has been decided.

        decision.pod      its manifest
        decision.theirs   kube-scheduler's Outcome: `node` (None unless it was bound), `message`, `victims`
        decision.choices  by plugin name, what muster's `choose` gave for `theirs.node` beforehand
        decision.get      get(kind, namespace, name): an object of a `written` kind, as it is now stored
        decision.cluster  the API
        """
        return ()
