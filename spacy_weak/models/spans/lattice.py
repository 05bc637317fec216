"""Forward-backward over segments: the probability of each span when spans may not overlap."""

from itertools import pairwise

import numpy as np
from scipy.special import expit

from ...util.arrays import Floats, Ints, expand_ranges, find_run_starts

type _Step = tuple[Ints, Ints, Ints, Ints]


class Lattice:
    """The paths through each cluster of overlapping spans. The arguments have shape (spans,).

    A node is a span boundary; an edge is a span, or a skip to the next boundary. All clusters are
    processed together, so the number of NumPy calls depends only on the longest cluster.
    """

    def __init__(self, global_start: Ints, global_end: Ints, cluster: Ints) -> None:
        self.overlapping_rows = (np.bincount(cluster)[cluster] > 1).nonzero()[0]
        if not len(self.overlapping_rows):
            return
        is_cluster_start = find_run_starts(cluster[self.overlapping_rows])
        cluster_index = is_cluster_start.cumsum() - 1
        # The shift keeps adjacent clusters from sharing a boundary.
        start, end = np.stack([global_start, global_end])[:, self.overlapping_rows] + cluster_index
        boundaries, nodes = np.unique(np.concatenate([start, end]), return_inverse=True)
        self.node_count = len(boundaries)
        self.origin, self.target = nodes[: len(start)], nodes[len(start) :]
        entry_node = self.origin[is_cluster_start]
        exit_node = np.maximum.reduceat(self.target, is_cluster_start.nonzero()[0])
        self.exit_node = exit_node[cluster_index]
        skip_cluster, skip = expand_ranges(entry_node, exit_node)
        self.skip_count = len(skip)
        origin = np.concatenate([self.origin, skip])
        target = np.concatenate([self.target, skip + 1])
        cluster_index = np.concatenate([cluster_index, skip_cluster])
        self.forward = self._schedule_edges(origin, target, target - entry_node[cluster_index])
        self.backward = self._schedule_edges(target, origin, exit_node[cluster_index] - origin)

    def _schedule_edges(self, origin: Ints, target: Ints, depth: Ints) -> list[_Step]:
        """Group the edges by depth, as (edges, origins, run starts, targets) for `reduceat`."""
        order = (depth * self.node_count + target).argsort(kind="stable")
        bounds = [*find_run_starts(depth[order]).nonzero()[0].tolist(), len(order)]
        steps: list[_Step] = []
        for start, end in pairwise(bounds):
            edges = order[start:end]
            runs = find_run_starts(target[edges]).nonzero()[0]
            steps.append((edges, origin[edges], runs, target[edges[runs]]))
        return steps

    def compute_marginals(self, log_weight: Floats) -> Floats:
        """Return each span's probability, if the weight of a set of non-overlapping spans is the
        product of its members' weights. Input and result have shape (spans,)."""
        marginals = expit(log_weight)
        if len(self.overlapping_rows):
            span_weight = log_weight[self.overlapping_rows]
            weight = np.concatenate([span_weight, np.zeros(self.skip_count)])
            log_forward = self._run_pass(self.forward, weight)
            log_backward = self._run_pass(self.backward, weight)
            path_weight = log_forward[self.origin] + span_weight + log_backward[self.target]
            log_marginals: Floats = path_weight - log_forward[self.exit_node]
            log_marginals = np.minimum(log_marginals, 0)
            marginals[self.overlapping_rows] = np.exp(log_marginals)
        return marginals

    def _run_pass(self, steps: list[_Step], weight: Floats) -> Floats:
        total = np.zeros(self.node_count)
        for edges, origin, runs, target in steps:
            total[target] = np.logaddexp.reduceat(total[origin] + weight[edges], runs)
        return total
