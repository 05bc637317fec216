"""Corpora on disk: readers, shards and writers."""
