"""Random histories of a cluster with whole, partitioned, shared, tainted and attachable GPUs.

For a long run: MUSTER_HISTORIES=2000 pytest --timeout=0 tests/plugins/dynamic_resources/test_histories.py
"""

import itertools
import os
import random
from collections import Counter

from muster.api.releases import Release
from muster.framework import RequestFailed
from muster.plugins.dynamic_resources.inventory import Inventory
from tests.builders import GPU, node, pod, pod_group
from tests.device_builders import (
    DRIVER,
    attachable,
    cel,
    claim,
    counter_set,
    device,
    device_class,
    first_available,
    is_generated,
    of_size,
    partition,
    release_claims,
    reported,
    resource_slice,
    results_of,
    shared,
    taint,
    taint_rule,
    using,
    with_own_claim,
)
from tests.plugins.dynamic_resources.oracle import Devices, name
from tests.world import World

HISTORIES = int(os.environ.get("MUSTER_HISTORIES", "20"))
STEPS = 40
WHOLE, SHARED = 4, 0
"""Values of the attribute `size`. Partitions have 1, 2 or 4."""


def sized(built, size):
    return built | {"attributes": {"size": {"int": size}}}


def published(pool, rng):
    in_steps = {"default": "80Gi", "validRange": {"min": "20Gi", "step": "20Gi"}}
    devices = [
        partition(f"part-{index}", "gpu", slices=size) for index, size in enumerate((4, 2, 2, 2, 1, 1, 1))
    ]
    devices += [
        sized(shared("shared", **in_steps), SHARED),
        sized(partition("shared-part", "gpu", slices=1) | shared("shared-part", **in_steps), SHARED),
        sized(device("whole"), WHOLE),
        sized(attachable("fabric"), WHOLE),
        sized(device("faulty"), WHOLE) | {"taints": [taint(effect=rng.choice(("NoSchedule", "None")))]},
    ]
    reach = {"allNodes": True} if pool == "net" else {}
    kept = [each for each in devices if rng.random() < 0.8]
    return resource_slice(pool, kept, counters=[counter_set("gpu", slices=4)], **reach)


class Crash(BaseException):
    pass


class History(World):
    """It has the oracle look at every allocation and every binding as it is stored."""

    def __init__(self, seed, seen):
        self.rng, self.seen, self.serials = random.Random(seed), seen, itertools.count()
        self.trouble = 0.0
        """How likely each write of the scheduler's is to go wrong."""
        self.is_running = False
        self.checked = set()
        self.faults = []
        self.wishes = {}
        """The size and the request of each lone pod that wants one device."""
        super().__init__(seed=seed, release=Release(self.rng.choice((34, 36))))
        self.refuses = self.misbehave
        self.controllers.append(History.attach)
        pools = ["a", "b", *self.rng.choice(([], ["net"]))]
        is_whole = cel(f'device.attributes["{DRIVER}"].size == {WHOLE}')
        self.create(node("a"), node("b"), node("plugin", gpus=self.rng.choice((0, 2))), device_class())
        self.create(device_class("whole", selectors=is_whole, extendedResourceName=GPU))
        self.create(*(published(pool, self.rng) for pool in pools), claim("common", self.any_request()[1]))

    def create(self, *manifests):
        self.add(*manifests, settle=False)

    def store(self, manifest):
        super().store(manifest)
        about = manifest["metadata"]
        if (
            manifest["kind"] == "Pod"
            and manifest["spec"].get("nodeName")
            and about["uid"] not in self.checked
        ):
            self.checked.add(about["uid"])
            self.check(Devices(self).check_new_binding, manifest)
        elif manifest["kind"] == "ResourceClaim":
            self.claim_stored(manifest)

    def check(self, rule, manifest):
        """Raised here, a fault would pass for a failed write. `run` raises it."""
        try:
            rule(manifest)
        except Exception as fault:
            self.faults.append(fault)

    def claim_stored(self, stored):
        uid = stored["metadata"]["uid"]
        if not results_of(stored):
            self.checked.discard(uid)
        elif uid not in self.checked:
            self.checked.add(uid)
            self.check(Devices(self).check_new_allocation, stored)
            self.seen.update(each["device"].partition("-")[0] for each in results_of(stored))
            self.seen["generated"] += is_generated(stored)
        if self.is_running and self.rng.random() < self.trouble / 2:
            self.seen["lost reply"] += 1
            raise RequestFailed(0, "no reply")

    def misbehave(self, verb, subject):
        if self.rng.random() < self.trouble / 3 and verb != "evict":
            raise Crash
        return self.rng.random() < self.trouble

    def attach(self):
        for each in self.all("ResourceClaim"):
            if (
                any(one.get("bindingConditions") for one in results_of(each))
                and "devices" not in each["status"]
            ):
                self.store(reported(each, "Failed" if self.rng.random() < self.trouble else "Attached"))

    def run(self, seconds=0):
        while True:
            self.is_running = True
            try:
                return self.advance(seconds)
            except Crash:
                self.seen["crash"] += 1
                self.restart(settle=False)
            finally:
                self.is_running = False
                if self.faults:
                    raise self.faults[0]

    # What may happen

    def any_request(self, **fields):
        size = self.rng.choice((1, 2, 2, WHOLE, SHARED, SHARED))
        if size == SHARED and self.rng.random() < 0.9:
            fields["capacity"] = {"requests": {"memory": self.rng.choice(("10Gi", "20Gi", "30Gi", "60Gi"))}}
        if self.rng.random() < 0.2:
            fields["tolerations"] = [{"key": "broken", "operator": "Exists"}]
        return size, of_size(size, **fields)

    def submit(self, names, **fields):
        rng = self.rng
        fields |= {"priority": rng.choice((0, 0, 10, 20)), "restartPolicy": rng.choice(("Never", "Always"))}
        style, count = rng.choice(("extended", "one", "one", "several", "common")), rng.randint(1, 2)
        size, wanted = self.any_request()
        either = first_available(*(self.any_request(name=each, count=count)[1] for each in "xy"), name="more")
        for each in names:
            if style == "extended":
                self.create(pod(each, gpus=count, **fields))
            elif style == "common":
                self.create(using(pod(each, **fields), "common"))
            else:
                self.create(*with_own_claim(pod(each, **fields), wanted, *[either] * (style == "several")))
        if style == "one" and len(names) == 1:
            self.wishes[names[0]] = (size, wanted["exactly"])

    def add_pod(self):
        for _ in range(self.rng.randint(1, 3)):
            self.submit([f"pod-{next(self.serials)}"])

    def add_gang(self):
        gang, size = f"gang-{next(self.serials)}", self.rng.randint(2, 3)
        self.create(pod_group(gang, size))
        self.submit([f"{gang}-{index}" for index in range(size)], group=gang)

    def end_pod(self):
        if bound := list(self.bound()):
            self.end(self.rng.choice(bound), settle=False)

    def delete_pod(self):
        if pods := self.terminating() or [name(each) for each in self.all()]:
            self.delete(self.rng.choice(pods), settle=False)

    def release(self):
        release_claims(self, settle=False)

    def toggle_rule(self):
        """The scheduler hears of it at once, and may by then have chosen the device."""
        if self.all("DeviceTaintRule"):
            self.delete("rule", kind="DeviceTaintRule", settle=False)
            self.come_to_rest()
        else:
            selector = self.rng.choice(
                ({}, {"pool": "a"}, {"device": "shared"}, {"pool": "b", "device": "whole"})
            )
            self.add_pod()
            self.deliver()
            self.step()
            self.create(taint_rule(of=taint(self.rng.choice(("broken", "drained"))), **selector))
        self.deliver()

    def let_time_pass(self):
        self.run(self.rng.choice((1, 10, 70, 310)))
        self.seen["reservation"] += any(
            "reservation" in each.get("status", {}) for each in self.all("PodGroup")
        )

    def crash(self):
        self.restart(settle=False)

    def change_weather(self):
        self.trouble = self.rng.choice((0, 0.05, 0.2))

    def come_to_rest(self):
        """Once writes succeed, nothing stays held for nobody, and no pod waits beside a free device."""
        self.trouble = 0
        for _ in range(10):
            self.delete(*self.terminating(), settle=False)
            self.release()
            if not self.run(30).terminating():
                break
        devices = Devices(self)
        devices.check_nothing_is_left_over()
        if not any("reservation" in each.get("status", {}) for each in self.all("PodGroup")):
            for each in (
                one for one in self.all() if name(one) in self.wishes and "nodeName" not in one["spec"]
            ):
                size, request = self.wishes[name(each)]
                assert devices.free_device(request, size) is None, self.message(name(each))

    def play(self):
        often = [self.add_pod, self.add_pod, self.add_gang, self.end_pod, self.delete_pod, self.release]
        seldom = [self.crash, self.come_to_rest, *[self.toggle_rule, self.change_weather] * 2]
        for _ in range(STEPS):
            self.rng.choice([*often, *often, *seldom, *[self.let_time_pass] * 3])()
            if self.rng.random() < 0.6:
                self.run()
        self.come_to_rest()
        self.seen["eviction"] += len(self.evicted)
        release_claims(self.delete(*map(name, self.all())))
        usage = self.scheduler.view().cluster.index(Inventory).usage
        assert (usage.in_use, usage.drawn) == ({}, {})


def test_nothing_is_overdrawn_no_tainted_device_is_given_out_and_nothing_is_left_behind():
    seen = Counter()
    for seed in range(HISTORIES):
        try:
            History(seed, seen).play()
        except Exception as error:
            error.add_note(f"in the history of seed {seed}")
            raise
    exercised = {"part", "shared", "whole", "fabric", "faulty", "generated"}
    assert set(+seen) == exercised | {"eviction", "reservation", "crash", "lost reply"}
