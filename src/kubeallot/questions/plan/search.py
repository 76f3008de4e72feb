"""Settles the order for one group: arithmetic proposes, and the engine confirms or corrects."""

from collections.abc import Collection, Iterable, Iterator

from kubeallot.questions.plan.dry_run import PlanDryRun, PodStep, lacks_room
from kubeallot.questions.plan.groups import PodMove, ResizeGroup, free_room
from kubeallot.questions.plan.ordering import REST, SHRINK, find_order, most_that_fit
from kubeallot.questions.status.answer import room_of
from kubeallot.simulation.cluster import Cluster
from kubeallot.simulation.repeated_resizes import RepeatedResizes
from kubeallot.simulation.resizes import Verdict
from kubeallot.simulation.state import ClusterState


class OrderSearch:
    """It leaves `final`, in which every resize was sent; its first `sent` steps are those that complete."""

    def __init__(self, cluster: Cluster, group: ResizeGroup, replicas: RepeatedResizes) -> None:
        self.group = group
        self._cluster = cluster
        self._replicas = replicas
        state = ClusterState(cluster)
        self._unused: ClusterState | None = state
        # An empty one stands for pods that are on no node yet.
        self.node_names = list(dict.fromkeys(each.pod.spec.node_name for each in group.members))
        nodes = {name: state.node(name) for name in self.node_names if name}
        self.room_before = {name: room_of(node.with_unseen_judged()) for name, node in nodes.items()}
        self.free = free_room(state, list(nodes)) | group.quota_left
        self.moves = [
            PodMove(each, nodes.get(each.pod.spec.node_name), group.quotas_of.get(each.pod.metadata.uid, ()))
            for each in group.members
        ]
        # Resizes that were pending already. The kubelet serves them whenever it can, whatever the plan.
        self.waiters = [node.pods[uid] for node in nodes.values() for uid in node.manager.pending]
        self._work = [move for move in self.moves if move.has_work]
        # Those that fail in any order.
        self._hopeless = {move for move in self._work if move.route.whole.resized is None}
        self.final, self.sent = self._with_the_rest(self._best())

    def _dry_run(self, steps: Iterable[PodStep]) -> PlanDryRun:
        state, self._unused = self._unused or ClusterState(self._cluster), None
        return PlanDryRun(state, self._replicas, self.group, steps)

    def _hopeful(self) -> list[PodMove]:
        return [move for move in self._work if move not in self._hopeless]

    def _best(self) -> PlanDryRun:
        best = self._arranged()
        hopeful, count = self._hopeful(), len(best.completed)
        if not self.waiters and (count == len(hopeful) or count >= most_that_fit(hopeful, self.free)):
            return best
        # A resize from outside the plan counts only where its priority speaks for it.
        lowest = min((move.priority for move in self._work), default=0)
        own = {move.pod.uid for move in self._work}
        bystanders = [pod for pod in self.waiters if (pod.spec.priority or 0) > lowest and pod.uid not in own]
        for dry_run in self._plain_orders():
            if dry_run.worth(bystanders) > best.worth(bystanders):
                rivals = best, self._arranged(set(dry_run.completed)), *self._completing_parts(dry_run)
                best = max(rivals, key=lambda each: each.worth(bystanders))
        return best

    def _plain_orders(self) -> Iterator[PlanDryRun]:
        """As given; and where resizes wait already, growth first, so that the kubelet's queue ranks it."""
        steps = [move.whole for move in self._hopeful()]
        yield self._dry_run(steps)
        if self.waiters:
            yield self._dry_run(sorted(steps, key=lambda step: (not step.grows, -step.move.priority)))

    def _arranged(self, preferred: Collection[PodMove] = ()) -> PlanDryRun:
        """An order whose every step completes. Each round rules out a resize or a split, so it ends."""
        crowded_out: set[PodMove] = set()
        while True:
            moves = [move for move in self._hopeful() if move not in crowded_out]
            dry_run = self._dry_run(find_order(moves, self.free, preferred))
            if self._learn_from(dry_run):
                # Whatever lacked room may have counted on a resize that is now ruled out.
                continue
            if not dry_run.failed:
                return dry_run
            crowded_out.update(step.move for step in dry_run.failed)

    def _learn_from(self, dry_run: PlanDryRun) -> bool:
        """Rules out what went wrong for any cause but room, and says whether there was any."""
        learnt = False
        for step, outcome in dry_run.outcomes.items():
            move, is_fault = step.move, step not in dry_run.done_at and not lacks_room(outcome)
            restarts_twice = step.part == REST and len(set(outcome.restarts)) < len(outcome.restarts)
            if restarts_twice or (is_fault and step.part == SHRINK):
                move.may_split, learnt = False, True
            elif is_fault and (step.part != REST or move.may_split):
                self._hopeless.add(move)
                learnt = True
        return learnt

    def _completing_parts(self, dry_run: PlanDryRun) -> Iterator[PlanDryRun]:
        """A step that fails may still have helped, by replacing a pending size that would have taken room."""
        yield self._without_failures(dry_run)
        if replaced := {step: step.move.withdrawal for step in dry_run.failed if step.move.is_pending}:
            yield self._without_failures(self._dry_run([replaced.get(step, step) for step in dry_run.steps]))

    def _without_failures(self, dry_run: PlanDryRun) -> PlanDryRun:
        while dry_run.failed:
            dry_run = self._dry_run([step for step in dry_run.steps if step in dry_run.done_at])
        return dry_run

    def _with_the_rest(self, best: PlanDryRun) -> tuple[PlanDryRun, int]:
        """Sends what is left, for its verdicts. Should some of it complete after all, the plan takes it."""
        while True:
            sent, count = list(best.steps), len(best.completed)
            rest = self._rest(best)
            for step in rest:
                best.send(step)
            lucky = [step for step in rest if step in best.done_at]
            if not lucky:
                return best, len(sent)
            longer = self._without_failures(self._dry_run(sent + lucky))
            if len(longer.completed) <= count:
                return best, len(sent)
            best = longer

    def _rest(self, best: PlanDryRun) -> list[PodStep]:
        completed, sent = set(best.completed), set(best.steps)
        left = [move for move in self._work if move not in completed]
        left.sort(key=lambda move: (move in self._hopeless, -move.priority))
        return [move.halves[1] if move.halves and move.halves[0] in sent else move.whole for move in left]

    def verdict_of(self, step: PodStep) -> Verdict:
        """A pending resize that completes is Accepted, even if its step had nothing left to change."""
        verdict = self.final.outcomes[step].verdict
        return Verdict.ACCEPTED if verdict is Verdict.UNCHANGED else verdict
