"""How a feature that has objects of its own, such as volumes, joins the differential test."""

UID_PREFIX = "uid-of:"


def uid_of(pod):
    """Stands for a pod's UID in the manifest of anything but a pod."""
    return f"{UID_PREFIX}{pod['metadata']['name']}"


def without(kind, *fields):
    """An ablation that takes the fields out of the specs of one kind, at any depth."""

    def pruned(value):
        if isinstance(value, dict):
            return {key: pruned(each) for key, each in value.items() if key not in fields}
        return list(map(pruned, value)) if isinstance(value, list) else value

    return lambda manifest: (
        manifest | {"spec": pruned(manifest["spec"])} if manifest["kind"] == kind else manifest
    )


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
    gates = ()
    """Such as "Gate=true", for kube-scheduler, on top of those that the control plane gives it."""
    ablations = {}
    """By the name of a rule: a function from a manifest to the same without that rule, or to None.

    A rule has decided a pod if muster would answer otherwise on the cluster without it.
    """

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

    def attend(self, cluster):
        """Plays a controller's part, again and again while kube-scheduler is slow with a decorated pod."""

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
