"""Finds and reads the tables of voice and face measurements that come with a corpus."""
