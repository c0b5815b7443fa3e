"""Works out where rows that share samples lie in time."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from nas1d.bench.data.arrays import Indices, Mask, Texts
from nas1d.strategies.core.errors import InputError


@dataclass(frozen=True)
class Chains:
    """Lays rows out in time. Rows that are linked by shared samples, directly or through others, form a chain."""

    of_row: Indices  # each row's chain
    starts: Indices  # where each row starts in its chain, in samples
    length: int  # of the longest row that shares samples

    def take(self, rows: Indices) -> "Chains":
        """Return the layout of these rows alone. A chain breaks where the rows that linked it are gone."""
        positions = self._positions()[rows]
        order, chains = np.argsort(positions), np.empty(len(rows), np.int64)
        chains[order] = np.cumsum(np.diff(positions[order], prepend=positions[order[:1]]) >= self.length)
        return Chains(chains, self.starts[rows], self.length)

    def touching(self, chosen: Mask) -> Mask:
        """Return which rows share samples with any of the chosen ones, as those do themselves."""
        positions = self._positions()
        taken = np.sort(positions[chosen])
        return taken.searchsorted(positions + self.length) > taken.searchsorted(positions - self.length, "right")

    def _positions(self) -> Indices:
        """Return where each row starts if the chains are laid end to end, with room between them."""
        return np.asarray(self.starts + self.of_row * (np.ptp(self.starts) + self.length))


def chains_in_records(records: Texts | None, starts: Indices, length: int) -> Chains:
    """Lay out rows of one length whose first samples in their records are known."""
    if records is None or starts.shape != records.shape or starts.dtype.kind not in "iu":
        raise InputError("its array starts must hold a whole number for each row; prepare it again")
    numbers = np.unique(records, return_inverse=True)[1]
    return Chains(numbers, starts.astype(np.int64), length).take(np.arange(len(starts)))


def lay_out(links: Indices, count: int, length: int) -> Chains:
    """Lay out `count` rows. Each link is two rows, and how many samples later the second starts."""
    earlier, later, _ = links.T
    graph = coo_array((np.ones(len(links)), (earlier, later)), shape=(count + 1, count + 1))
    chains = connected_components(graph, directed=False)[1][:count].astype(np.int64)
    # One more node, tied to each chain's first row, lets a single walk reach them all.
    firsts = np.unique(chains, return_index=True)[1]
    ties = coo_array((np.ones(len(firsts)), (np.full(len(firsts), count), firsts)), shape=graph.shape)
    order, parents = breadth_first_order(graph + ties, count, directed=False)
    shifts = {(first, second): shift for first, second, shift in links.tolist()}
    starts = [0] * (count + 1)
    for row, parent in zip(order[1:].tolist(), parents[order[1:]].tolist(), strict=True):
        starts[row] = starts[parent] + shifts.get((parent, row), -shifts.get((row, parent), 0))
    return Chains(chains, np.array(starts[:count], np.int64), length)
