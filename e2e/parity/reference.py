"""The real kube-scheduler, made to decide one pod at a time, and to say why."""

import re
import time

from e2e.parity.outcome import Outcome

FLAGS = (
    "--vmodule=schedule_one=10,eventhandlers=4,preemption=2",
    # So a pod that has failed is never retried, and its victims are gone when its failure is logged.
    "--feature-gates=SchedulerPopFromBackoffQ=false,SchedulerAsyncPreemption=false",
)
CONFIG = {"podInitialBackoffSeconds": 3600, "podMaxBackoffSeconds": 3600}
TIMEOUT_SECONDS = 60
SLOW_SECONDS = 0.3

BOUND = "Successfully bound pod to node"
FAILED = (
    "Unable to schedule pod; no fit; waiting",
    "Unable to schedule pod; no nodes are registered to the cluster; waiting",
    "Error scheduling pod; retrying",
)
_LINE = re.compile(r'[IWE][^\]]*\] "([^"]*)"(.*)')
_PAIR = re.compile(r' (\w+)=(?:"((?:[^"\\]|\\.)*)"|(\S+))')


def key_of(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


class Reference:
    """A fresh process has listed every object before it decides anything."""

    def __init__(self, cluster, profiles, gates):
        self._cluster = cluster
        config = CONFIG | {"profiles": [spec | {"schedulerName": name} for name, spec in profiles.items()]}
        self._process = cluster.plane.start_kube_scheduler(
            *FLAGS, *(f"--feature-gates={gate}" for gate in gates), config=config
        )
        self._log = self._process.log_path.open(errors="replace")
        self._unfinished = ""
        self._entries = []

    def close(self):
        self._process.kill()
        self._log.close()
        self._process.log_path.unlink()

    def outcome(self, pod, meanwhile):
        """Waits for the decision on a pod just let into the queue. Calls `meanwhile` if that is slow."""
        key = key_of(pod)
        verdict, details = self.wait_for((BOUND, *FAILED), key, meanwhile)
        outcome = Outcome()
        for message, fields in self._entries:
            if message == "Plugin scored node for pod" and fields["pod"] == key:
                outcome.scores.setdefault(fields["plugin"], {})[fields["node"]] = int(fields["score"])
            elif message == "Calculated node's final score for pod" and fields["pod"] == key:
                outcome.feasible.add(fields["node"])
            elif message == "Preemptor Pod preempted victim Pod" and fields["preemptor"] == key:
                outcome.victims.add(fields["victim"])
        outcome.scores = {plugin: dict(sorted(each.items())) for plugin, each in outcome.scores.items()}
        if verdict == BOUND:
            outcome.node = details["node"]
            outcome.feasible.add(outcome.node)
            assert len(outcome.feasible) == int(details["feasibleNodes"]), "the log was misread"
        else:
            outcome.message, outcome.nominated = self._until(lambda: self._failure(pod), "the pod's status")
        return outcome

    def forget(self):
        """Only what is logged from now on counts."""
        self._read()
        self._entries.clear()

    def wait_for(self, messages, key, meanwhile=lambda: None):
        slow_from = time.monotonic() + SLOW_SECONDS

        def find():
            if time.monotonic() > slow_from:
                meanwhile()
                time.sleep(SLOW_SECONDS)
            self._read()
            return next(
                (each for each in self._entries if each[0] in messages and each[1]["pod"] == key), None
            )

        return self._until(find, f"kube-scheduler to log {messages} of {key}")

    def _failure(self, pod):
        status = self._cluster.status("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])
        for condition in status["conditions"]:
            if condition["type"] == "PodScheduled" and condition["reason"] != "SchedulingGated":
                return condition["message"], status.get("nominatedNodeName")
        return None

    def _read(self):
        *lines, self._unfinished = (self._unfinished + self._log.read()).split("\n")
        for match in filter(None, map(_LINE.match, lines)):
            fields = {name: quoted or bare for name, quoted, bare in _PAIR.findall(match[2])}
            self._entries.append((match[1], fields))

    def _until(self, condition, what):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (found := condition()):
            self._process.ensure_running()
            assert time.monotonic() < deadline, f"waited in vain for {what}:\n{self._process.logs()[-3000:]}"
            time.sleep(0.002)
        return found
