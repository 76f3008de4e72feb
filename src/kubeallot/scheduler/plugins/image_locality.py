"""Prefers nodes that already have a pod's images, the more so the larger and the more widespread they are."""

from kubeallot.api.node import Node
from kubeallot.api.release import Behaviour
from kubeallot.scheduler.framework import MAX_SCORE, Plugin
from kubeallot.scheduler.node_info import NodeInfo
from kubeallot.scheduler.node_sets import Groups, NodeSet, add, regroup

# A total below the first scores 0, and one that reaches the second for each image scores 100.
_SMALLEST = 23 * 2**20
_LARGEST_PER_IMAGE = 1000 * 2**20


class _NodesByImage(dict[str, NodeSet]):
    def add(self, nodes: NodeSet, node: Node) -> None:
        for image in node.status.images:
            for name in image.names:
                self[name] = self.get(name, 0) | nodes


def _with_tag(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


def _size_on(info: NodeInfo, image: str) -> int | None:
    for each in info.node.status.images:
        if image in each.names:
            return each.size_bytes
    return None


class ImageLocality(Plugin):
    name = "ImageLocality"

    def score(self, feasible: NodeSet) -> Groups[int]:
        spec = self.pod.spec
        images = [container.image for container in spec.all_containers]
        containers, release = len(images), self.context.release
        if release.has(Behaviour.SCHEDULER_SCORES_IMAGE_VOLUMES):
            images += [volume.image.reference for volume in spec.volumes if volume.image]
        present = [scaled for image in images if (scaled := self._scaled_size(_with_tag(image)))]
        if not present:
            return {}
        counts_volumes = release.has(Behaviour.SCHEDULER_SCALES_SCORE_BY_IMAGE_VOLUMES)
        largest = _LARGEST_PER_IMAGE * max(1, len(images) if counts_volumes else containers)
        sizes = {0: feasible}
        for scaled in present:
            sizes = add(sizes, scaled)
        return regroup(
            sizes,
            lambda size: (
                MAX_SCORE * (min(max(size, _SMALLEST), largest) - _SMALLEST) // (largest - _SMALLEST)
            ),
        )

    def _scaled_size(self, image: str) -> Groups[int]:
        """An image that few nodes have counts for less, so that its pods do not all go to those nodes."""
        cache = self.context.cache
        candidates = cache.node_index(_NodesByImage, _NodesByImage).get(image, 0) & cache.nodes
        if not candidates:
            return {}
        key = self.name, image
        nodes = cache.remember_of_nodes(key, lambda info: _size_on(info, image) is not None, candidates).get(
            True, 0
        )
        if not nodes:
            return {}
        # Upstream keeps the size from the first node that it hears of. Here that is the first by name.
        size = _size_on(cache.first(nodes), image) or 0
        return {int(size * (nodes.bit_count() / cache.nodes.bit_count())): nodes}
