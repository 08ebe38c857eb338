"""The heat equation on a plate with cold edges, solved serially: what the parallel solvers must match.

A grid, or a slab of its rows, carries one extra row above and below. At the plate's edge that row
stays zero; elsewhere it is a halo, the copy of a neighbour's nearest row.
"""

import numpy as np
from numpy.typing import NDArray

Grid = NDArray[np.float64]

ROWS, COLUMNS, STEPS = 240, 160, 200
DIFFUSION = 0.2  # the explicit scheme is stable up to 0.25


def initial() -> Grid:
    """Return the starting temperatures: rough everywhere, so that any lost halo changes the result."""
    grid = np.zeros((ROWS + 2, COLUMNS + 2))
    grid[1:-1, 1:-1] = np.random.default_rng(0).uniform(0, 100, (ROWS, COLUMNS))
    return grid


def advance(old: Grid, new: Grid) -> None:
    """Write one time step into `new`, leaving its halos and edges alone."""
    centre = old[1:-1, 1:-1]
    around = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
    new[1:-1, 1:-1] = centre + DIFFUSION * (around - 4 * centre)


def solve() -> Grid:
    """Return the whole plate after the last step."""
    old = initial()
    new = np.zeros_like(old)
    for _ in range(STEPS):
        advance(old, new)
        old, new = new, old
    return old


def owned_rows(rank: int, ranks: int) -> range:
    """Return the rows of the whole grid that `rank` computes."""
    if ranks > ROWS:
        raise SystemExit(f"the plate has {ROWS} rows, too few for {ranks} ranks; raise ROWS in heat.py")
    return range(1 + ROWS * rank // ranks, 1 + ROWS * (rank + 1) // ranks)


def count_wrong(slab: Grid, rows: range) -> int:
    """Count the cells of `slab` that differ at all from the serial result, whose arithmetic is the same."""
    return int(np.count_nonzero(slab[1:-1] != solve()[rows]))


def describe(method: str, ranks: int, wrong: int) -> str:
    """Return the line that reports one parallel solution."""
    verdict = f"{wrong} cells DIFFER from" if wrong else "matches"
    job = f"{ranks} ranks" if ranks > 1 else "1 rank"
    return f"Heat by {method}, {ROWS} x {COLUMNS}, {STEPS} steps, {job}: {verdict} the serial result"


if __name__ == "__main__":
    print(f"Mean temperature after {STEPS} steps: {solve()[1:-1, 1:-1].mean():.3f}")
