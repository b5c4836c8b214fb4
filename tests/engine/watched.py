"""A world in which every decision is judged by what the scheduler had been told when it made it."""

from muster.engine import Bind, Evict
from tests.device_builders import allocated
from tests.engine import oracle
from tests.engine.oracle import Snapshot, gang_of, name, priority
from tests.world import World


class Watched(World):
    """Decisions wait in `backlog`, and changes in `watch`, until something moves them."""

    def restart(self, settle=True):
        self.told = {}
        self.backlog = []
        self.promised = {}
        self.doomed = set()
        self.had_quorum = set()
        return super().restart(settle)

    def _tell(self, exists, manifest):
        key = (manifest["kind"], name(manifest))
        self.told[key] = manifest
        if not exists:
            del self.told[key]
        super()._tell(exists, manifest)

    def view(self):
        return Snapshot(self.told.values(), self.promised)

    def step(self):
        view = self.view()
        bound = Snapshot(self.told.values())
        for gang in {gang_of(each) for each in view.pods.values()} - {None}:
            if not bound.placed(gang, self.doomed):
                self.had_quorum.discard(gang)
            elif bound.has_quorum(gang, without=self.doomed):
                self.had_quorum.add(gang)
        stepped = super().step()
        decisions = self.scheduler.take_decisions()
        for decision in decisions:
            if isinstance(decision, Bind):
                self.judge_bind(decision)
            elif isinstance(decision, Evict):
                self.judge_eviction(decision)
        self.backlog += decisions
        return stepped

    def settle(self):
        for _ in range(2000):
            self.deliver()
            stepped = self.step()
            if not stepped:
                self.report()
            if not (stepped or self.backlog or self.watch):
                self.run_tasks()
            if not (stepped or self.backlog or self.watch):
                return self
            while self.backlog:
                self.carry_out(self.backlog.pop(0))
        raise AssertionError("the scheduler does not come to rest")

    def report(self):
        self.scheduler.report()
        self.backlog += self.scheduler.take_decisions()

    def carry_out(self, decision):
        super().carry_out(decision)
        if isinstance(decision, Bind):
            for each in decision.assignments:
                if not oracle.node_of(self.stored(each.pod) or {"spec": {}}):
                    del self.promised[each.pod.name]
        elif isinstance(decision, Evict):
            self.doomed -= {victim.pod.name for victim in decision.victims} - set(self.evicted)

    def in_permit(self):
        return {each.pod.name: each.node_name for each in self.scheduler.view().waiting_pods.values()}

    def judge_bind(self, bind):
        nodes = {each.pod.name: each.node_name for each in bind.assignments}
        self.promised |= nodes
        view = self.view()
        assert all(view.free()[each] >= 0 and each in view.nodes for each in nodes.values())
        if gang := gang_of(view.pods[next(iter(nodes))]):
            assert view.has_quorum(gang, without=self.doomed), f"{nodes} are bound without a quorum"
            if view.spec(gang).get("topology") and (scopes := view.scopes(gang, {*nodes, *self.doomed})):
                assert any(set(nodes.values()) <= set(scope) for scope in scopes)

    def judge_eviction(self, evict):
        view, victims = self.view(), {victim.pod.name for victim in evict.victims}
        preemptor = view.pods[evict.victims[0].preemptor.name]
        gang = gang_of(preemptor)
        leaving = {key for key, each in view.pods.items() if "deletionTimestamp" in each["metadata"]}
        gone = victims | leaving | self.doomed
        held = Snapshot(self.told.values(), self.promised | self.in_permit())
        fits = (each.could_start(preemptor, view.free(gone), gone) for each in (view, held))
        assert any(each is not False for each in fits), f"{victims} go for a plan that does not fit"
        rank = priority(preemptor)
        if gang and not held.has_quorum(gang, without=self.doomed):
            rank = held.gang_priority(gang, self.doomed)
        for victim in map(view.pods.get, victims):
            theirs = gang_of(victim)
            assert theirs is None or theirs != gang
            may_yield = oracle.has_overrun(victim, self.now) or (theirs and theirs not in self.had_quorum)
            assert priority(victim) < rank or (priority(victim) == rank and gang and may_yield)
            if theirs and view.spec(theirs) and view.placed(theirs, gone):
                assert view.has_quorum(theirs, without=gone), f"{theirs} is left broken"
        self.doomed |= victims

    def judge_rest(self):
        """Nothing has happened for longer than reserveAfterSeconds, and no pod is terminating."""
        view, holds = self.view(), self.scheduler.view().holds()
        free, reserving = view.free(), set()
        for held, node in (each for hold in holds for each in hold.pods):
            pod = view.pods[held.name]
            free[node] -= oracle.gpus(pod)
            reserving.add(gang_of(pod))
            assert view.could_start(pod, view.free(view.transient(pod, may_preempt=True))) is not False
        for key, pod in view.pods.items():
            if oracle.is_live(pod) and not view.where[key]:
                assert not view.could_start(pod, free), f"{key} waits though there is room"
                assert self.message(key), f"{key} is not told why it waits"
                assert not pod["status"].get("nominatedNodeName")
                if not (holds or self.profiles["muster"]["extenders"]):
                    assert not view.could_start(pod, view.free(view.evictable(pod))), f"{key} could preempt"
                if not holds and view.may_reserve(pod):
                    assert not view.could_start(pod, view.free(view.transient(pod))), (
                        f"nothing is kept for {key}"
                    )
        for gang in view.groups:
            if any(map(oracle.is_live, view.members(gang))):
                assert (self.status(gang)["phase"] == "Running") == view.has_quorum(gang)
                assert ("reservation" in self.status(gang)) == (gang in reserving)

    def judge_devices(self):
        """At rest, devices are held for the pods that are bound, on their nodes, and for no others."""
        held = {
            key: [each.partition("/")[0] for each in devices]
            for key, devices in allocated(self.all("ResourceClaim")).items()
        }
        assert held == {f"{key}-own": [at] * oracle.gpus(self.get(key)) for key, at in self.bound().items()}
