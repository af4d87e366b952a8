"""Reads corpora of every kind into sessions, and checks them."""
