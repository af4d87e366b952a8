"""DAIC-WOZ and E-DAIC."""
