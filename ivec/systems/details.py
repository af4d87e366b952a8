"""The names in a score's `details` that the report understands. Any system may give them."""

from collections.abc import Mapping

CLASS = "class"
"""The severity class, from 0."""
CLASS_EDGE = "class_edge/"
"""With N from 1: the lowest score of class N."""
SEED_SEVERITY, SEED_CLASS = "seed_severity/", "seed_class/"
"""With N from 0: what that member of an ensemble says alone."""
ATTENTION = "attention/"
"""With a stream's name: its share of the attention."""


def under(details: Mapping[str, float], prefix: str) -> dict[str, float]:
    """The figures whose names have this prefix, by the rest of their names."""
    return {name.removeprefix(prefix): value for name, value in details.items() if name.startswith(prefix)}
