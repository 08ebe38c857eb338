"""How many ranks a job has, how they are split into pretend nodes, and what other parameters they get."""

import os

PML = os.environ.get("OMPI_PY_TEST_PML", "").strip().lower()
"""For every job that does not choose its own; empty for the default."""


def with_pml(mca):
    """The parameters of a job. Those that leave out what csum needs are a choice of ob1."""
    needs_ob1 = mca.get("coll") in ("shm", "native") or mca.get("scoll") == "mpi"
    return mca if not PML or needs_ob1 or "pml" in map(str.lower, mca) else {**mca, "pml": PML}


def is_checked(**mca):
    """Whether a job with these parameters runs under csum."""
    return with_pml(mca).get("pml") == "csum"


class Layout:
    def __init__(self, ranks, **mca):
        self.ranks = ranks
        self.mca = mca

    def __str__(self):
        return "-".join([f"n{self.ranks}", *(f"{name}={value}" for name, value in self.mca.items())])

    @property
    def is_checked(self):
        return is_checked(**self.mca)

    def node_of(self, rank):
        return rank // self.mca.get("ranks_per_node", self.ranks)


EVERY_LAYOUT = (
    *(Layout(ranks) for ranks in (1, 2, 3, 5)),
    *(Layout(ranks, ranks_per_node=1) for ranks in (2, 3, 5)),
    *(Layout(ranks, ranks_per_node=2) for ranks in (3, 5)),
)

# Each number of ranks and each kind of layout once, for cases that gain little from the other combinations.
FOUR_LAYOUTS = (Layout(1), Layout(2), Layout(3, ranks_per_node=1), Layout(5, ranks_per_node=2))

# The smallest job of each kind: one node, one rank per node, uneven nodes.
THREE_LAYOUTS = (Layout(2), Layout(2, ranks_per_node=1), Layout(3, ranks_per_node=2))

# The other ways for a message or a one-sided operation to travel inside a node.
MESSAGE_VARIANTS = (
    Layout(3, btl="^shm"),
    Layout(2, btl_shm_single_copy="always"),
    Layout(2, btl_shm_single_copy="never"),
)
ACTIVE_MESSAGES = Layout(3, spml="am", atomic="am")
# Checksums on both transports.
CHECKED = Layout(3, pml="csum", ranks_per_node=2)


def share_of(layouts, half):
    """Every other layout, of those on one node and of those on several. Halves 0 and 1 hold them all."""
    ordered = sorted(layouts, key=lambda layout: (layout.node_of(layout.ranks - 1) > 0, layout.ranks))
    return [layout for layout in layouts if layout in ordered[half::2] or len(layouts) == 1]
