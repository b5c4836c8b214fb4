"""The demo's five scenes. Every outcome that they report is read back from the API server."""

from typing import Any

from muster.api.names import API_VERSION, POD_GROUP_LABEL, QUEUE_LABEL
from muster.kube.resources import EVENTS, JOBS, PODS
from muster.sandbox import lifecycle
from muster.sandbox.drawing import node_of
from muster.sandbox.narrator import NAMESPACE, Narrator
from muster.sandbox.nodes import GPU, Manifest, NodePool

NODES = NodePool(count=4, cpu="16", memory="64Gi", gpus=4, zones=1)
PROFILE = "demo"
GANG_SIZE = 6


async def tell(narrator: Narrator) -> None:
    # Made well before its use, since a PriorityClass takes a moment to reach admission.
    await narrator.apply(_manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=1000))
    for scene in (
        spreading_becomes_packing,
        a_bad_edit_is_refused,
        a_gang_starts_whole,
        urgent_work_preempts,
        a_team_takes_back_its_gpus,
    ):
        await scene(narrator)
    narrator.heading("That was a real API server. For one of your own to try things on: muster sandbox")


async def spreading_becomes_packing(narrator: Narrator) -> None:
    narrator.heading("1. Scheduling policy is a live object")
    narrator.say("An empty SchedulingProfile has kube-scheduler's defaults, which spread.")
    await _edit_profile(narrator, {})
    await _start_four(narrator, "web")

    narrator.say("Change its scoring strategy to MostAllocated, with no restart, and create them again.")
    await _edit_profile(narrator, _packing("NodeResourcesFit"))
    await _remove(narrator, "web")
    await _start_four(narrator, "web")


async def a_bad_edit_is_refused(narrator: Narrator) -> None:
    narrator.heading("2. A bad edit is refused, and the last good one keeps scheduling")
    narrator.say("Misspell the plugin's name, and create more pods.")
    await _edit_profile(narrator, _packing("NodeResorcesFit"))
    await _start_four(narrator, "batch")


async def a_gang_starts_whole(narrator: Narrator) -> None:
    narrator.heading("3. A gang waits without holding anything, then starts whole")
    narrator.say(f"A Job of {GANG_SIZE} pods, with 2 GPUs each, needs all of them at once.")
    group = _manifest(API_VERSION, "PodGroup", "train", spec={"minMember": GANG_SIZE})
    template = _template("train", 2, restartPolicy="Never")
    template["metadata"]["labels"][POD_GROUP_LABEL] = "train"
    job = {
        "completionMode": "Indexed",
        "completions": GANG_SIZE,
        "parallelism": GANG_SIZE,
        "template": template,
    }
    await narrator.apply(group, _manifest("batch/v1", "Job", "train", spec=job))

    async def report(status: str, reason: str | None = None) -> None:
        async def verdict() -> Manifest | None:
            stored = await narrator.read(group)
            found = _condition(stored, "Scheduled")
            whole = stored.get("status", {}).get("members") == GANG_SIZE
            return (
                found
                if whole and found.get("status") == status and reason in (None, found["reason"])
                else None
            )

        condition = await narrator.until(f"the gang to be Scheduled={status}", verdict)
        narrator.quote("podgroup/train", _worded(condition))

    await report("False", "Unschedulable")
    await narrator.draw()
    narrator.say("Delete the batch pods.")
    await _remove(narrator, "batch")
    await _running(narrator, "train", GANG_SIZE)
    await report("True")
    await narrator.draw()


async def urgent_work_preempts(narrator: Narrator) -> None:
    narrator.heading("4. A pod of high priority preempts")
    narrator.say("It needs 2 GPUs, and the cluster is full.")
    before = {pod["metadata"]["name"] for pod in await narrator.client.list(PODS, NAMESPACE)}
    pod = _manifest("v1", "Pod", "urgent", **_template("urgent", 2, priorityClassName="urgent"))
    await narrator.apply(pod)
    await _running(narrator, "urgent", 1)
    victims = before - {pod["metadata"]["name"] for pod in await narrator.client.list(PODS, NAMESPACE)}

    async def notices() -> list[Manifest] | None:
        events = await narrator.client.list(EVENTS, NAMESPACE, params={"fieldSelector": "reason=Preempted"})
        return events if len(events) >= len(victims) else None

    for event in await narrator.until("the victims' Events", notices):
        narrator.quote(f"pod/{event['regarding']['name']}", event["note"])
    survivors = [pod for pod in await narrator.pods("train") if pod["metadata"]["name"] in before]
    narrator.say(
        f"{len(victims)} pods made way. {len(survivors)} of the gang's {GANG_SIZE} are still running."
    )
    await narrator.draw()


async def a_team_takes_back_its_gpus(narrator: Narrator) -> None:
    narrator.heading("5. One team borrows idle GPUs, and gives them back when their owner returns")
    narrator.say("Clear the cluster, and guarantee 8 GPUs each to the TeamQueues vision and speech.")
    await narrator.client.request(
        "DELETE", JOBS.path(NAMESPACE, "train"), {"propagationPolicy": "Background"}
    )
    for app in ("train", "web", "urgent"):
        await _remove(narrator, app)
    spec = {"namespaces": [NAMESPACE], "resources": [{"name": GPU, "guaranteed": 8}]}
    queues = [_manifest(API_VERSION, "TeamQueue", team, spec=spec) for team in ("vision", "speech")]
    await narrator.apply(*queues)

    async def submit(team: str, count: int) -> None:
        template = _template(team, 2)
        template["metadata"]["labels"][QUEUE_LABEL] = team
        spec = {"replicas": count, "selector": {"matchLabels": {"app": team}}, "template": template}
        await narrator.apply(_manifest("apps/v1", "Deployment", team, spec=spec))
        await _running(narrator, team, count)

    narrator.say("speech is idle, so vision gets all 16 that it asks for.")
    await submit("vision", 8)
    await narrator.draw()
    narrator.say("speech asks for 6, at the same priority.")
    await submit("speech", 3)

    async def notice() -> Manifest | None:
        events = await narrator.client.list(EVENTS, NAMESPACE, params={"fieldSelector": "reason=Preempted"})
        return next((each for each in events if each["regarding"]["name"].startswith("vision")), None)

    event = await narrator.until("a victim's Event", notice)
    narrator.quote(f"pod/{event['regarding']['name']}", event["note"])

    async def counted() -> list[Manifest] | None:
        stored = [await narrator.read(each) for each in queues]
        used = [entry["used"] for each in stored for entry in each["status"].get("resources", ())]
        return stored if used == ["10", "6"] else None

    for queue in await narrator.until("the queues' statuses", counted):
        words = "guaranteed={guaranteed}  used={used}  share={share}".format(
            **queue["status"]["resources"][0]
        )
        narrator.quote(
            f"teamqueue/{queue['metadata']['name']}", f"{words}  waiting={queue['status']['waiting']}"
        )
    await narrator.draw()


async def _edit_profile(narrator: Narrator, spec: dict[str, Any]) -> None:
    profile = _manifest(API_VERSION, "SchedulingProfile", PROFILE, spec=spec)
    await narrator.apply(profile)

    async def judged() -> Manifest | None:
        stored = await narrator.read(profile)
        return stored if stored["status"]["observedGeneration"] == stored["metadata"]["generation"] else None

    stored = await narrator.until("muster to read the profile", judged)
    source, status = f"schedulingprofile/{PROFILE}", stored["status"]
    narrator.quote(source, _worded(_condition(stored, "Ready")))
    if status.get("activeGeneration") != status["observedGeneration"]:
        narrator.quote(source, f"activeGeneration={status.get('activeGeneration')}")


async def _start_four(narrator: Narrator, app: str) -> None:
    for index in range(4):
        await narrator.apply(_manifest("v1", "Pod", f"{app}-{index}", **_template(app, 1)))
        pods = await _running(narrator, app, index + 1)
    narrator.say(f"{len(pods)} {app} pods are on {len(set(map(node_of, pods)))} of the {NODES.count} nodes.")
    await narrator.draw()


async def _running(narrator: Narrator, app: str, count: int) -> list[Manifest]:
    async def running() -> list[Manifest] | None:
        pods = [pod for pod in await narrator.pods(app) if lifecycle.phase(pod) == "Running"]
        return pods if len(pods) == count else None

    return await narrator.until(f"{count} {app} pods to run", running)


async def _remove(narrator: Narrator, app: str) -> None:
    async def gone() -> bool:
        return not await narrator.pods(app)

    await narrator.client.request("DELETE", PODS.path(NAMESPACE), params={"labelSelector": f"app={app}"})
    await narrator.until(f"the {app} pods to go", gone)


def _manifest(api_version: str, kind: str, name: str, **body: Any) -> Manifest:
    return {
        "apiVersion": api_version,
        "kind": kind,
        **body,
        "metadata": {"name": name, **body.get("metadata", {})},
    }


def _template(app: str, gpus: int, **spec: Any) -> Manifest:
    resources = {"limits": {"cpu": str(2 * gpus), "memory": f"{8 * gpus}Gi", GPU: str(gpus)}}
    container = {"name": app, "image": "registry.k8s.io/pause:3.10", "resources": resources}
    return {
        "metadata": {"labels": {"app": app}, "annotations": {lifecycle.SHUTDOWN_SECONDS: "0.5"}},
        "spec": {"schedulerName": PROFILE, "containers": [container], **spec},
    }


def _packing(plugin: str) -> dict[str, Any]:
    return {"pluginConfig": [{"name": plugin, "args": {"scoringStrategy": {"type": "MostAllocated"}}}]}


def _condition(obj: Manifest, kind: str) -> Manifest:
    return next((each for each in obj.get("status", {}).get("conditions", ()) if each["type"] == kind), {})


def _worded(condition: Manifest) -> str:
    return f"{condition['type']}={condition['status']}  {condition.get('message', '')}"
