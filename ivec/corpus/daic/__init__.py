"""Reads DAIC-WOZ and E-DAIC."""
