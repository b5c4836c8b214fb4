"""Puts the engine's questions to extenders, in kube-scheduler's protocol."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from msgspec import DecodeError, Raw

from muster.api.profile import ExtenderSpec
from muster.engine import Answer, Candidate, Question
from muster.framework import RequestFailed
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.objects.pod import Pod
from muster.objects.wire import Json
from muster.service.extenders import protocol
from muster.service.extenders.protocol import BadReply
from muster.service.extenders.transport import Transport
from muster.service.extenders.whole_objects import WholeObjects
from muster.service.requests import reread

log = logging.getLogger(__name__)

_SCORE_SCALE = 10
"""Extenders score up to 10, and plugins up to 100."""
_MAX_TOTAL = 2**60


class _Failed(Exception):
    """An extender failed that the pod cannot do without."""


class Extenders:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._objects = WholeObjects(client)
        self._complaints: dict[tuple[str, str], str] = {}

    async def __aenter__(self) -> Self:
        self._transport = Transport()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._objects.close()
        await self._transport.close()

    async def answer(self, question: Question) -> Answer:
        """A failure is part of the answer. Any number of questions may be put at once."""
        try:
            pod = await self._objects.pod(question.pod)
            if pod is None:
                return Answer(error="the pod was deleted before its extenders were asked")
            if question.candidates:
                return Answer(victims=await self._review(question, pod))
            rejected = await self._filter(question, pod)
            names = [name for name in question.node_names if name not in rejected]
            return Answer(rejected=rejected, scores=await self._prioritize(question, pod, names))
        except _Failed as failure:
            return Answer(error=str(failure))
        except (KubeError, DecodeError) as error:
            return Answer(error=f"cannot read what {_name(question.extenders[0])} is to be sent: {error}")

    async def bind(self, extender: ExtenderSpec, pod: Pod, node_name: str) -> None:
        arguments = {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": node_name}
        try:
            # Its Bindings pass admission, which may be slow for one namespace alone.
            async with self._transport.turn(extender, extender.bind_verb, pod.namespace):
                if not self._client.may_write():
                    raise RequestFailed(0, "this replica does not hold the Lease")
                protocol.check_error(await self._transport.post(extender, extender.bind_verb, arguments))
        except BadReply as failure:
            with suppress(KubeError):  # It may have bound the pod, and failed only to say so.
                if (current := await reread(self._client, pod)) and current.spec.node_name == node_name:
                    return
            raise RequestFailed(0, f"{_name(extender)} {failure}") from None

    async def _filter(self, question: Question, pod: Raw) -> dict[str, str]:
        rejected: dict[str, str] = {}
        for extender in question.extenders:
            names = [name for name in question.node_names if name not in rejected]
            if not (extender.filter_verb and names):
                continue
            with self._calling(extender, extender.filter_verb, extender.ignorable):
                reply = await self._call(
                    extender, extender.filter_verb, await self._offer(extender, pod, names)
                )
                for name, reason in protocol.rejections(reply, names, extender.node_cache_capable).items():
                    rejected[name] = f"{reason or 'node(s) were ruled out'} ({_name(extender)})"
        return rejected

    async def _prioritize(self, question: Question, pod: Raw, names: list[str]) -> dict[str, int]:
        totals: Counter[str] = Counter()

        async def add_scores(extender: ExtenderSpec) -> None:
            verb = extender.prioritize_verb
            with self._calling(extender, verb, ignorable=True):
                reply = await self._call(extender, verb, await self._offer(extender, pod, names))
                for name, score in protocol.scores(reply, names).items():
                    totals[name] += score * extender.weight * _SCORE_SCALE

        if len(names) > 1:
            await asyncio.gather(*(add_scores(each) for each in question.extenders if each.prioritize_verb))
        return {name: max(-_MAX_TOTAL, min(total, _MAX_TOTAL)) for name, total in totals.items()}

    async def _review(self, question: Question, pod: Raw) -> dict[str, frozenset[str]]:
        candidates = question.candidates
        approved = {name: frozenset(pod.uid for pod in each.victims) for name, each in candidates.items()}
        for extender in question.extenders:
            if not approved:
                break
            with self._calling(extender, extender.preempt_verb, extender.ignorable):
                if extender.node_cache_capable:
                    key = "NodeNameToMetaVictims"
                    pods: list[list[Json] | list[Raw]] = [
                        [{"UID": uid} for uid in sorted(uids)] for uids in approved.values()
                    ]
                else:
                    key = "NodeNameToVictims"
                    pods = await asyncio.gather(
                        *(self._victims(candidates[name], uids) for name, uids in approved.items())
                    )
                arguments = {"Pod": pod, "NodeNameToVictims": None, "NodeNameToMetaVictims": None} | {
                    key: {
                        name: {"Pods": each, "NumPDBViolations": candidates[name].violations}
                        for name, each in zip(approved, pods, strict=True)
                    }
                }
                reply = await self._call(extender, extender.preempt_verb, arguments)
                approved = protocol.victims(reply, approved)
        return approved

    async def _victims(self, candidate: Candidate, uids: frozenset[str]) -> list[Raw]:
        pods = [await self._objects.pod(victim) for victim in candidate.victims if victim.uid in uids]
        return [pod for pod in pods if pod is not None]

    async def _offer(self, extender: ExtenderSpec, pod: Raw, names: list[str]) -> Json:
        if extender.node_cache_capable:
            return {"Pod": pod, "Nodes": None, "NodeNames": names}
        nodes = await self._objects.nodes(names)
        return {"Pod": pod, "Nodes": {"metadata": {}, "items": nodes}, "NodeNames": None}

    async def _call(self, extender: ExtenderSpec, verb: str, arguments: object) -> bytes:
        async with self._transport.turn(extender, verb):
            return await self._transport.post(extender, verb, arguments)

    @contextmanager
    def _calling(self, extender: ExtenderSpec, verb: str, ignorable: bool) -> Iterator[None]:
        """Turns a failure into the pod's error, or else logs it once for as long as it lasts."""
        key = (extender.url_prefix, verb)
        try:
            yield
        except BadReply as failure:
            complaint = f"{_name(extender)} {failure}"
            if not ignorable:
                raise _Failed(complaint) from None
            if self._complaints.get(key) != complaint:
                log.warning("Scheduling without the verb %r, as %s", verb, complaint)
            self._complaints[key] = complaint
        else:
            self._complaints.pop(key, None)


def _name(extender: ExtenderSpec) -> str:
    """Its URL, without a password: whoever can read a pod can read its message."""
    scheme, _, rest = extender.url_prefix.partition("://")
    authority, slash, path = rest.partition("/")
    return f"extender {scheme}://{authority.rpartition('@')[2]}{slash}{path}"
