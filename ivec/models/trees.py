"""Random-forest regression: scikit-learn grows the trees, and plain arrays score."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ivec.parallel import thread_map


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees, each before its children."""

    roots: np.ndarray
    children: np.ndarray
    """(nodes, 2): where to go if the column is at most the threshold, and if it is above. A leaf names itself."""
    columns: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray

    def __post_init__(self) -> None:
        count, indices = len(self.values), (self.roots, self.children, self.columns)
        if (
            (self.roots.ndim, self.children.shape) != (1, (count, 2))
            or any(array.shape != (count,) for array in (self.columns, self.thresholds, self.values))
            or any(array.dtype.kind != "i" or array.min() < 0 for array in indices)
            or max(self.roots.max(), self.children.max()) >= count
            or (self.children < np.arange(count)[:, None]).any()  # so that every walk ends
        ):
            raise ValueError("its trees do not fit together")

    @classmethod
    def of(cls, estimators: Iterable[Any]) -> "Forest":
        """From scikit-learn's regression trees."""
        trees = [estimator.tree_ for estimator in estimators]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = [
            root
            + np.where(tree.children_left < 0, np.arange(tree.node_count), [tree.children_left, tree.children_right])
            for root, tree in zip(roots, trees, strict=True)
        ]
        return cls(
            roots,
            np.hstack(children).T.astype(np.int32, order="C"),
            np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int32),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate([tree.value.ravel() for tree in trees]),
        )

    @classmethod
    def fit(
        cls, vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray, seeds: list[int], draws: int, **options: Any
    ) -> "Forest":
        """A tree for each seed, on rows drawn by their weights. `options` are those of `DecisionTreeRegressor`."""
        from sklearn.tree import DecisionTreeRegressor  # slow to import

        def grow(seed: int) -> Any:
            counts = np.random.default_rng(seed).multinomial(draws, weights / weights.sum())
            tree = DecisionTreeRegressor(random_state=seed, **options)
            return tree.fit(columns, targets, counts.astype(float), check_input=False)

        columns = np.asfortranarray(vectors, np.float32)  # a split reads one dimension of many rows
        return cls.of(thread_map(grow, seeds))

    def by_tree(self, vectors: np.ndarray) -> np.ndarray:
        """(rows, trees)."""
        nodes = np.tile(self.roots.astype(np.intp), len(vectors))
        walking = np.arange(len(nodes))
        while len(walking):
            here = nodes[walking]
            above = vectors[walking // len(self.roots), self.columns[here]] > self.thresholds[here]
            nodes[walking] = there = self.children[here, above.astype(np.intp)]
            walking = walking[there != here]
        return self.values[nodes].reshape(len(vectors), -1)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return self.by_tree(vectors).mean(axis=1)
