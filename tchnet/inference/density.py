"""Read counts and head positions off a density map."""

from collections.abc import Sequence

import numpy as np

_SCANLINES_IN_A_CELL = 8


class DensityGrid:
    """People per cell, laid over a picture. A cell's people are spread evenly over its part of the picture.

    Args:
        cells: The (rows, columns) map.
        size: The picture's width and height in pixels.
        cell_size: A cell's width and height in those pixels. The picture's edge may cut the last row and column.
    """

    def __init__(self, cells: np.ndarray, size: tuple[int, int], cell_size: tuple[float, float]) -> None:
        self.cells, self.size, self.cell_size = cells, size, cell_size
        self.xs, self.ys = (
            np.append(np.arange(number) * step, side) for number, step, side in zip(cells.shape[::-1], cell_size, size)
        )

    def _left_of(self, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The people to the left of `x` in each of `rows`."""
        position = np.interp(x, self.xs, np.arange(len(self.xs)))
        column = np.minimum(position.astype(int), self.cells.shape[1] - 1)
        through = self.cells.cumsum(1, dtype=np.float64)[rows, column]
        return through - (column + 1 - position) * self.cells[rows, column]

    def between(self, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        """The people in each rectangle of the grid with these edges, as (len(ys)−1, len(xs)−1)."""
        strips = np.diff(self._left_of(np.arange(len(self.cells))[:, None], xs[None]))
        above = np.pad(strips.cumsum(0), ((1, 0), (0, 0)))
        return np.stack([np.diff(np.interp(ys, self.ys, column)) for column in above.T], axis=1)

    def in_polygons(self, polygons: Sequence[np.ndarray]) -> float:
        """The people in any of these (N,2) polygons, each by the even-odd rule. A shared edge shares nobody."""
        lines = (np.arange(len(self.cells) * _SCANLINES_IN_A_CELL) + 0.5) / _SCANLINES_IN_A_CELL
        y = np.interp(lines, np.arange(len(self.ys)), self.ys)
        line, x, entering = map(np.concatenate, zip(*(_crossings(vertices, y) for vertices in polygons)))
        order = np.lexsort((x, line))
        left = self._left_of(line[order] // _SCANLINES_IN_A_CELL, x[order])
        inside = entering[order].cumsum()[:-1] > 0
        return max(0.0, float(np.diff(left)[inside].sum() / _SCANLINES_IN_A_CELL))

    def in_mask(self, mask: np.ndarray) -> float:
        """The people under an (H,W) boolean mask."""
        return float((self.cells * self.shares(mask)).sum())

    def shares(self, mask: np.ndarray) -> np.ndarray:
        """The share of each cell's pixels that are set in an (H,W) boolean mask."""
        tops, lefts = (
            np.minimum(e[:-1].round().astype(int), side - 1) for e, side in zip((self.ys, self.xs), mask.shape)
        )
        bottoms = np.maximum(np.append(tops[1:], mask.shape[0]), tops + 1)
        widths = np.diff(lefts, append=mask.shape[1]).clip(1)
        shares = [np.add.reduceat(mask[a:b].sum(0), lefts) / ((b - a) * widths) for a, b in zip(tops, bottoms)]
        return np.stack(shares)

    def points(self, number: int) -> np.ndarray:
        """`number` head positions, as (N,2) x and y in pixels.

        Each cell climbs to its peak, and the peaks share the people by their mass. A peak with several is cut into
        parts of equal mass along a Z curve. A head is its part's centre of mass.
        """
        if not number:
            return np.empty((0, 2), np.float32)
        mass = self.cells.ravel().astype(np.float64)
        peak = self._peaks()
        quota = np.bincount(peak, mass) * (number / mass.sum())
        people = quota.astype(int)
        people[np.argsort(people - quota, kind="stable")[: number - people.sum()]] += 1  # largest remainders

        kept = np.flatnonzero((people[peak] > 0) & (mass > 0))
        row, column = np.divmod(kept, self.cells.shape[1])
        order = np.lexsort((_z_curve(row, column), peak[kept]))
        kept, row, column = kept[order], row[order], column[order]
        weight = mass[kept] * people[peak[kept]] / np.bincount(peak, mass)[peak[kept]]  # each head weighs 1
        passed = np.append(0, weight.cumsum())
        heads = np.arange(number)
        cell = np.searchsorted(passed, heads + 0.5).clip(1, len(kept)) - 1
        crowding = np.maximum(0, 1 - 1 / weight[cell])  # heads that share a cell are spread over it
        axes = []
        for edges, index, irrational in ((self.xs, column, 0.7548777), (self.ys, row, 0.5698403)):
            moment = np.append(0, (weight * (edges[index] + edges[index + 1]) / 2).cumsum())
            centre = np.diff(np.interp(np.arange(number + 1), passed, moment))
            spread = (heads * irrational % 1 - 0.5) * crowding * np.diff(edges)[index[cell]]
            axes.append((centre + spread).clip(0, edges[-1] - 0.01))
        return np.stack(axes, axis=1).astype(np.float32)

    def _peaks(self) -> np.ndarray:
        """For each cell, the flat index of the local maximum that steepest ascent over its four sides leads to."""
        rows, columns = self.cells.shape
        padded = np.pad(self.cells, 1, constant_values=-1)
        best, step = self.cells, np.zeros((rows, columns), int)
        for dy, dx in ((-1, 0), (0, -1), (0, 1), (1, 0)):
            other = padded[1 + dy : 1 + dy + rows, 1 + dx : 1 + dx + columns]
            higher = other > best if dy + dx > 0 else other >= best  # a plateau drains up and to the left
            best, step = np.maximum(best, other), np.where(higher, dy * columns + dx, step)
        peak = np.arange(rows * columns) + step.ravel()
        while not np.array_equal(further := peak[peak], peak):
            peak = further
        return peak


def _crossings(vertices: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where the scanlines at `y` cross a polygon: the line, the x, and 1 for entering or -1 for leaving."""
    start, end = vertices, np.roll(vertices, -1, axis=0)
    line, edge = np.nonzero((start[:, 1] <= y[:, None]) != (end[:, 1] <= y[:, None]))
    start, end = start[edge], end[edge]
    x = start[:, 0] + (y[line] - start[:, 1]) / (end[:, 1] - start[:, 1]) * (end[:, 0] - start[:, 0])
    order = np.lexsort((x, line))
    return line[order], x[order], np.resize([1, -1], len(x))


def _z_curve(row: np.ndarray, column: np.ndarray) -> np.ndarray:
    values = np.arange(max(row.max(), column.max()) + 1)
    spaced = sum((values >> bit & 1) << 2 * bit for bit in range(len(values).bit_length()))
    return np.take(spaced, row) * 2 + np.take(spaced, column)
