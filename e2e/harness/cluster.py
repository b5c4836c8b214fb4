"""A synchronous view of a real cluster, for tests. conftest.py describes how to use it."""

import asyncio
import inspect
import itertools
import json
import subprocess
import time

from e2e.checker.placements import KINDS, Checker
from e2e.harness.janitor import discover, ignoring
from muster.errors import UserError
from muster.kube import resources
from muster.kube.errors import ApiError
from muster.sandbox.install import for_each
from tests.builders import pod

# A bare "PodGroup" is muster's. For another project's, pass its Resource.
BY_KIND = {each.kind: each for each in resources.KNOWN.values()} | {"PodGroup": resources.POD_GROUPS}
POLL_SECONDS = 0.05
SHOWN = 40


class Cluster:
    def __init__(self, client, loop, kubeconfig, kubectl, plane):
        self.client = client
        self.kubeconfig = kubeconfig
        self.plane = plane
        self.essential = []  # processes whose exit fails a wait at once
        self._loop = loop
        self._kubectl = kubectl
        self._serial = itertools.count()

    def run(self, coroutine):
        """Runs a coroutine on the loop that `client` lives on."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    # Objects

    def create(self, *manifests):
        """In order. Returns the stored object, or a list of them if given several."""
        return one_or_all([self._submit(self.client.create, each) for each in manifests])

    def apply(self, *manifests):
        return one_or_all([self._submit(self._apply, each) for each in manifests])

    def create_many(self, manifests):
        """Concurrently, so in no fixed order."""
        work = [(self.resource(each), each) for each in manifests]
        self.run(for_each(work, lambda job: self.client.create(*job)))

    def get(self, kind, name, namespace="default"):
        """None if there is no such object."""
        with ignoring(404):
            return self.run(self.client.get(self.resource(kind), name, namespace))
        return None

    def list(self, kind, namespace=None, labels=None):
        params = {"labelSelector": labels} if labels else None
        return self.run(self.client.list(self.resource(kind), namespace, params=params))

    def patch(self, kind, name, patch, namespace="default", *, type="merge", subresource=None):
        resource = self.resource(kind)
        return self.run(
            self.client.patch(resource, name, patch, namespace, type=type, subresource=subresource)
        )

    def delete(self, kind, name, namespace="default", *, grace_seconds=0):
        """At once, unless `grace_seconds` is a number or None, which is the object's own period."""
        options = {"gracePeriodSeconds": grace_seconds, "propagationPolicy": "Background"}
        self.request("DELETE", self.resource(kind).path(namespace, name), options)

    def request(self, method, path, body=None, **options):
        return self.run(self.client.request(method, path, body, **options))

    def serves(self, api_version):
        with ignoring(404):
            return bool(self.run(discover(self.client, api_version)))
        return False

    def resource(self, kind):
        """`kind` is a name such as "Pod", a manifest, or a Resource."""
        if not isinstance(kind, dict):
            return BY_KIND[kind] if isinstance(kind, str) else kind
        try:
            return resources.for_kind(kind["apiVersion"], kind["kind"])
        except UserError:
            served = self.run(discover(self.client, kind["apiVersion"]))
            return {each.kind: each for each in served}[kind["kind"]]

    def kubectl(self, *arguments, input=None, check=True):
        """Its output, or with `check=False` the CompletedProcess. `input` is text or a manifest."""
        cache = self.plane.directory / "kubectl" if self.plane else None
        command = [
            self._kubectl(),
            f"--kubeconfig={self.kubeconfig}",
            f"--cache-dir={cache or ''}",
            *arguments,
        ]
        text = json.dumps(input) if isinstance(input, dict) else input or ""
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0 or not check, f"kubectl {arguments} failed: {done.stderr}"
        return done.stdout if check else done

    async def _apply(self, resource, manifest):
        return await self.client.apply(resource, manifest, field_manager="e2e")

    def _submit(self, write, manifest):
        resource = self.resource(manifest)
        stored = self.run(write(resource, manifest))
        if resource == resources.PRIORITY_CLASSES:
            self.wait(lambda: self._admits(pod("probe", priority_class=stored["metadata"]["name"])))
        return stored

    def _admits(self, manifest):
        with ignoring(403):
            return self.run(self.client.create(resources.PODS, manifest, params={"dryRun": "All"}))
        return None

    # Reading what the scheduler did

    def placements(self, namespace="default", labels=None):
        """The node of each bound pod, by the pod's name."""
        pods = self.list("Pod", namespace, labels)
        return {p["metadata"]["name"]: p["spec"]["nodeName"] for p in pods if p["spec"].get("nodeName")}

    def status(self, kind, name, namespace="default"):
        return (self.get(kind, name, namespace) or {}).get("status", {})

    def condition(self, kind, name, type, namespace="default"):
        """The condition of that type, or an empty dict."""
        conditions = self.status(kind, name, namespace).get("conditions") or ()
        return next((each for each in conditions if each["type"] == type), {})

    def pod_scheduled(self, name, namespace="default"):
        return self.condition("Pod", name, "PodScheduled", namespace)

    def events(self, name=None, reason=None, kind="Pod", namespace="default"):
        """events.k8s.io Events, oldest first. Those of an earlier object of the same name are left out."""
        events = [each for each in self.list("Event") if reason in (None, each.get("reason"))]
        if name is not None:
            current = self.get(kind, name, namespace)
            about = {"name": name, "kind": self.resource(kind).kind}
            about |= {"uid": current["metadata"]["uid"]} if current else {}
            events = [each for each in events if about.items() <= each["regarding"].items()]
        return sorted(events, key=lambda each: int(each["metadata"]["resourceVersion"]))

    def checker(self, schedulers=("muster",)):
        objects = []
        for api_version, kind in KINDS:
            with ignoring(404):
                objects += self.list(resources.for_kind(api_version, kind))
        return Checker(objects, schedulers)

    def check(self, schedulers=("muster",), timeout=30):
        """Fails on any violation, and if the schedulers do not catch up with their work in time."""

        def caught_up():
            checker = self.checker(schedulers)
            if violations := checker.violations():
                raise RuntimeError("the checker found:\n" + "\n".join(violations[:SHOWN]))
            assert not (unfinished := checker.unfinished_work()), unfinished[:SHOWN]
            return True

        self.wait(caught_up, timeout=timeout, what="the scheduler to finish its work")

    # Waiting

    def wait(self, condition, timeout=30, what=None):
        """Returns the first true value of `condition()`. A missing key or a failed assert means not yet."""
        __tracebackhide__ = True
        deadline = time.monotonic() + timeout
        while True:
            try:
                if last := condition():
                    return last
            except (AssertionError, LookupError) as error:
                last = error
            exited = [
                f"{each.name} exited with {each.returncode}" for each in self.essential if not each.running
            ]
            if exited or time.monotonic() > deadline:
                cause = exited[0] if exited else f"{timeout} s passed"
                raise AssertionError(
                    f"{cause} while waiting for {what or source_of(condition)}\nlast: {last!r}"
                )
            time.sleep(POLL_SECONDS)

    def wait_bound(self, *names, namespace="default", timeout=30):
        """The node of one pod, or the placements of several."""
        __tracebackhide__ = True

        def nodes():
            placements = self.placements(namespace)
            return {name: placements[name] for name in names}

        bound = self.wait(nodes, timeout, f"{', '.join(names[:SHOWN])} to be bound")
        return bound[names[0]] if len(names) == 1 else bound

    def wait_unschedulable(self, name, saying="", namespace="default", timeout=30):
        """Returns the message of PodScheduled=False, once it contains `saying`."""
        __tracebackhide__ = True

        def refusal():
            condition = self.pod_scheduled(name, namespace)
            assert condition["status"] == "False" and saying in condition["message"], condition
            return condition["message"]

        return self.wait(refusal, timeout, f"{name} to be unschedulable, saying {saying!r}")

    def wait_for_scheduler(self, scheduler="muster", timeout=60):
        """Returns when it has judged a new pod that fits nowhere: it is up, and has seen earlier pods."""
        __tracebackhide__ = True
        name = f"canary-{next(self._serial)}"
        self.create(pod(name, scheduler=scheduler, nodeSelector={"e2e.muster.dev/canary": "true"}))
        self.wait_unschedulable(name, timeout=timeout)
        self.delete("Pod", name)

    def describe(self):
        """What is shown when a test fails."""
        lines = []
        for kind in ("Pod", "PodGroup", "SchedulingProfile", "TeamQueue"):
            try:
                lines += [summary(each) for each in self.list(kind)[:SHOWN]]
            except ApiError as error:
                lines.append(f"{kind}: {error}")
        for event in self.events()[-SHOWN:]:
            lines.append(f"Event {event['regarding'].get('name')} {event.get('reason')}: {event.get('note')}")
        return "\n".join(line[:400] for line in lines)


def one_or_all(items):
    return items[0] if len(items) == 1 else items


def source_of(function):
    try:
        return inspect.getsource(function).strip()
    except (OSError, TypeError):
        return repr(function)


def summary(obj):
    status = obj.get("status", {})
    facts = [
        f"{obj['kind']} {obj['metadata']['name']}",
        status.get("phase"),
        obj["spec"].get("nodeName"),
        "terminating" if "deletionTimestamp" in obj["metadata"] else None,
        status.get("nominatedNodeName") and f"nominated to {status['nominatedNodeName']}",
        *(
            f"{c['type']}={c['status']}: {c['message']}"
            for c in status.get("conditions", ())
            if c.get("message")
        ),
    ]
    return ", ".join(filter(None, facts))
