"""Helpers that know nothing of votes or tasks: files, caches, arrays and fingerprints."""
