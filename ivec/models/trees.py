"""The random-forest regression of Nasir et al. (2016), section 8.

scikit-learn grows the trees. They are kept as plain arrays, so that scoring needs neither scikit-learn nor a pickle.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ivec.parallel import thread_map


@dataclass(frozen=True)
class Forest:
    """A random forest, as arrays over the nodes of all its trees. Every node comes before its children."""

    roots: np.ndarray
    children: np.ndarray
    """Each node's successors for a value up to its threshold and for one above it. A leaf leads to itself."""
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
            or (self.children < np.arange(count)[:, None]).any()  # This ensures that every path ends.
        ):
            raise ValueError("its trees do not fit together")

    @classmethod
    def of(cls, estimators: Iterable[Any]) -> Forest:
        """Convert scikit-learn's regression trees."""
        trees = [estimator.tree_ for estimator in estimators]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = []
        for root, tree in zip(roots, trees, strict=True):
            is_leaf = tree.children_left < 0
            children.append(
                root + np.where(is_leaf, np.arange(tree.node_count), [tree.children_left, tree.children_right])
            )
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
    ) -> Forest:
        """Grow a tree for each seed, on `draws` rows drawn by weight. `options` go to `DecisionTreeRegressor`."""
        from sklearn.tree import DecisionTreeRegressor  # This import is slow.

        def grow(seed: int) -> Any:
            counts = np.random.default_rng(seed).multinomial(draws, weights / weights.sum())
            tree = DecisionTreeRegressor(random_state=seed, **options)
            return tree.fit(columns, targets, counts.astype(float), check_input=False)

        columns = np.asfortranarray(vectors, np.float32)  # A split reads one dimension of many rows.
        return cls.of(thread_map(grow, seeds))

    def by_tree(self, vectors: np.ndarray) -> np.ndarray:
        """Return every tree's estimate for every vector, as an array of shape (rows, trees)."""
        nodes = np.tile(self.roots.astype(np.intp), len(vectors))
        active = np.arange(len(nodes))  # These pairs of a row and a tree have not reached a leaf yet.
        while len(active):
            current = nodes[active]
            above = vectors[active // len(self.roots), self.columns[current]] > self.thresholds[current]
            following = self.children[current, above.astype(np.intp)]
            nodes[active] = following
            active = active[following != current]
        return self.values[nodes].reshape(len(vectors), -1)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return self.by_tree(vectors).mean(axis=1)
