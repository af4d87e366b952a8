"""The names in a score's `details` that the report understands. Any system may give them."""

from collections.abc import Mapping

CLASS = "class"
"""The severity class, counted from 0."""
CLASS_EDGE = "class_edge/"
"""Followed by a class's number, from 1, this names the lowest score of that class."""
SEED_SEVERITY, SEED_CLASS = "seed_severity/", "seed_class/"
"""Followed by a number from 0, these name what that network of an ensemble says alone."""
ATTENTION = "attention/"
"""Followed by a stream's name, this names the stream's share of the attention."""


def under(details: Mapping[str, float], prefix: str) -> dict[str, float]:
    """Return the figures whose names have this prefix, by the rest of their names."""
    return {name.removeprefix(prefix): value for name, value in details.items() if name.startswith(prefix)}
