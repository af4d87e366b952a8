"""Settings: their schema, how users write them, and the order in which defaults apply."""
