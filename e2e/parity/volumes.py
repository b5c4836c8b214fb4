"""Random storage for the differential test, scarce enough that all four volume plugins reject nodes."""

import itertools

from e2e.parity.generator import Generator, uid_of
from tests.builders import HOSTNAME, ZONE
from tests.plugins.volumes import builders as make
from tests.plugins.volumes.builders import DRIVER, SELECTED_NODE

REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
EBS_PLUGIN, EBS_DRIVER, EBS_ZONE = "kubernetes.io/aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone"
SIZES = ["1Gi", "2Gi", "5Gi", "10Gi"]
MODES = [["ReadWriteOnce"]] * 5 + [["ReadWriteMany"], ["ReadWriteOncePod"]]
DELAYED_CLASSES = ["local", "local", "local", "fast", "fast", "zonal", "in-tree"]


class Volumes(Generator):
    def configure(self, profile):
        """PreBind would wait for the volume controller."""
        for point in ("reserve", "preBind"):
            profile["plugins"].setdefault(point, {}).setdefault("disabled", []).append(
                {"name": "VolumeBinding"}
            )

    def populate(self, nodes, placed):
        rng = self.rng
        self._serial = itertools.count()
        self._labels = [node["metadata"].setdefault("labels", {}) for node in nodes]
        self._node_names = [node["metadata"]["name"] for node in nodes]
        self._bound_claims = {}
        manifests = [
            make.storage_class("local"),
            make.storage_class("fast", DRIVER),
            make.storage_class(
                "zonal", "other.example.com", allowedTopologies=make.topologies(ZONE, self._value(ZONE))
            ),
            make.storage_class("in-tree", EBS_PLUGIN),
            make.storage_class("immediate", DRIVER, "Immediate"),
            make.csi_driver(publishes_capacity=self._chance(0.8)),
            *(self._capacity() for _ in range(rng.randint(1, 5))),
            *(self._free_volume() for _ in range(2 * len(nodes))),
        ]
        for name, labels in zip(self._node_names, self._labels, strict=True):
            if self._chance(0.5):
                labels[EBS_ZONE] = self._value(ZONE)
            if self._chance(0.85):
                limits = {driver: rng.choice([None, 0, 1, 2, 3, 5]) for driver in (DRIVER, EBS_DRIVER)}
                manifests.append(make.csi_node(name, limits, EBS_PLUGIN if self._chance(0.5) else None))
        for pod in placed:
            if self._chance(0.5):
                manifests += self._add_volume(
                    pod, rng.choice([self._bound, self._bound, self._inline, self._delayed])
                )
        for each in [each for each in manifests if each["kind"] == "PersistentVolume"]:
            if self._chance(0.15):
                manifests.append(make.attachment(each["metadata"]["name"], rng.choice(self._node_names)))
        return manifests

    def decorate(self, pod):
        if self._chance(0.3):
            return None
        weights = {
            self._bound: 7,
            self._delayed: 8,
            self._shared: 2,
            self._inline: 3,
            self._ephemeral: 2,
            self._broken: 1,
        }
        kinds = self.rng.choices(list(weights), list(weights.values()), k=self.rng.choice([1, 1, 1, 2, 2, 3]))
        return [each for kind in kinds for each in self._add_volume(pod, kind)]

    def _add_volume(self, pod, kind):
        name = self._name("volume")
        source, manifests = kind(pod, name)
        pod["spec"].setdefault("volumes", []).append({**source, "name": name})
        return manifests

    # Each kind of volume gives its source in the pod, and the manifests behind it.

    def _bound(self, pod, name):
        claim, volume = make.bind(self._claim(pod, name), self._bound_volume())
        self._bound_claims.setdefault(pod["metadata"]["namespace"], []).append(name)
        return make.using(name)[0], [claim, volume]

    def _shared(self, pod, name):
        if names := self._bound_claims.get(pod["metadata"]["namespace"]):
            return make.using(self.rng.choice(names))[0], []
        return self._bound(pod, name)

    def _delayed(self, pod, name):
        claim = self._claim(pod, name)
        manifests = [claim]
        if self._chance(0.1):
            claim["metadata"]["annotations"] = {SELECTED_NODE: self.rng.choice(self._node_names)}
        elif self._chance(0.15):
            claim["spec"]["selector"] = {"matchLabels": {"tier": "ssd"}}
        elif self._chance(0.15) and claim["spec"]["storageClassName"] == "local":
            reference = {"namespace": pod["metadata"]["namespace"], "name": name}
            manifests.append(self._free_volume(of="local", claimRef=reference))
        return make.using(name)[0], manifests

    def _ephemeral(self, pod, name):
        fields = {"of": self.rng.choice(DELAYED_CLASSES), "size": self.rng.choice(SIZES)}
        owner = uid_of(pod) if self._chance(0.9) else "another-pod"
        claim = make.ephemeral_claim(
            pod["metadata"]["name"], owner, name, namespace=pod["metadata"]["namespace"], **fields
        )
        fate = self.rng.choice([[], [claim], [claim], [claim], None, None])
        return make.ephemeral(name, **fields), list(
            make.bind(claim, self._bound_volume())
        ) if fate is None else fate

    def _inline(self, pod, name):
        disk, read_only = self.rng.choice("xy"), self._chance(0.5)
        source, fields = self.rng.choice(
            [
                ("awsElasticBlockStore", {"volumeID": f"vol-{disk}"}),
                ("gcePersistentDisk", {"pdName": disk}),
                ("iscsi", {"iqn": f"iqn.2020-01.com.example:{disk}", "targetPortal": "portal", "lun": 0}),
                ("rbd", {"image": disk, "monitors": self.rng.sample(["m1", "m2", "m3", "m4"], 2)}),
            ]
        )
        return {source: fields | {"readOnly": read_only}}, []

    def _broken(self, pod, name):
        claim = self._claim(pod, name)
        fault = self.rng.choice(["missing", "immediate", "lost", "no volume", "deleted"])
        if fault == "immediate":
            claim["spec"]["storageClassName"] = "immediate"
        elif fault == "deleted":
            claim["metadata"] |= {
                "deletionTimestamp": "2030-01-01T00:00:00Z",
                "finalizers": ["example.com/hold"],
            }
        else:
            make.bind(claim, self._bound_volume())
            claim["status"]["phase"] = "Lost" if fault == "lost" else "Bound"
        return make.using(name)[0], [] if fault == "missing" else [claim]

    def _claim(self, pod, name):
        choice = self.rng.choice
        return make.claim(
            name,
            choice(SIZES),
            choice(DELAYED_CLASSES),
            modes=choice(MODES),
            namespace=pod["metadata"]["namespace"],
        )

    def _free_volume(self, **fields):
        choice = self.rng.choice
        basics = {
            "size": choice(SIZES),
            "of": choice(["local", "local", "local", "fast"]),
            "modes": choice([*MODES, ["ReadWriteOnce", "ReadWriteMany"]]),
            "labels": {"tier": choice(["ssd", "hdd"])},
            "volumeMode": choice(["Filesystem"] * 9 + ["Block"]),
        }
        return make.volume(self._name("pv"), **basics | self._affinity(0.95) | fields)

    def _bound_volume(self):
        name, labels = self._name("pv"), {}
        for label, key in ((ZONE, ZONE), (BETA_ZONE, ZONE), (REGION, REGION)):
            if self._chance(0.2):
                labels[label] = "__".join(self._value(key) for _ in range(self.rng.randint(1, 2)))
        sources = [
            None,
            None,
            None,
            {"awsElasticBlockStore": {"volumeID": f"vol-{name}"}},
            {"nfs": {"server": "nas", "path": "/"}},
        ]
        return make.volume(
            name, labels=labels or None, source=self.rng.choice(sources), **self._affinity(0.4)
        )

    def _affinity(self, probability):
        if not self._chance(probability):
            return {}
        terms = []
        for key in self.rng.choices([HOSTNAME, HOSTNAME, ZONE], k=self.rng.choice([1, 1, 2])):
            operator = self.rng.choice(["In"] * 7 + ["NotIn"])
            terms += make.affinity(key, self._value(key), operator=operator)["required"]["nodeSelectorTerms"]
        if self._chance(0.1):
            terms[0]["matchFields"] = [
                {"key": "metadata.name", "operator": "In", "values": self._node_names[:1]}
            ]
        return {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}

    def _capacity(self):
        choice = self.rng.choice
        labels = choice([None, {}, *({key: self._value(key)} for key in (ZONE, ZONE, ZONE, HOSTNAME))])
        return make.capacity(
            self._name("pool"), labels, choice(SIZES), maximumVolumeSize=choice([None, None, *SIZES])
        )

    def _value(self, key):
        return self.rng.choice([labels[key] for labels in self._labels if labels.get(key)] or ["nowhere"])

    def _name(self, prefix):
        return f"{prefix}-{next(self._serial)}"

    def _chance(self, probability):
        return self.rng.random() < probability


class Capacities(Volumes):
    """For capacity scoring. A node reaches one pool at most: of several, kube-scheduler scores any."""

    def configure(self, profile):
        super().configure(profile)
        if self._chance(0.5):
            points = sorted(self.rng.sample(range(101), self.rng.randint(1, 4)))
            shape = [{"utilization": each, "score": self.rng.randint(0, 10)} for each in points]
            profile["pluginConfig"].append({"name": "VolumeBinding", "args": {"shape": shape}})

    def populate(self, nodes, placed):
        manifests = super().populate(nodes, placed)
        manifests = [each for each in manifests if each["kind"] not in ("CSIStorageCapacity", "CSIDriver")]
        for host in sorted({labels[HOSTNAME] for labels in self._labels if HOSTNAME in labels}):
            size = self.rng.choice(["5Gi", "12Gi", "30G", "100Gi"])
            manifests.append(make.capacity(self._name("pool"), {HOSTNAME: host}, size))
        return [*manifests, make.csi_driver()]

    def decorate(self, pod):
        if self._chance(0.3):
            return super().decorate(pod)
        for field in ("affinity", "nodeSelector", "topologySpreadConstraints"):
            pod["spec"].pop(field, None)
        return [each for _ in range(self.rng.randint(1, 3)) for each in self._add_volume(pod, self._delayed)]

    def _free_volume(self, **fields):
        """No two have the same size. kube-scheduler takes any of equals, which bears on the next claim."""
        volume = super()._free_volume(**fields)
        gibibytes = int(volume["spec"]["capacity"]["storage"].removesuffix("Gi"))
        volume["spec"]["capacity"]["storage"] = f"{gibibytes * 1024 + next(self._serial)}Mi"
        return volume
