"""Matching of phrases, regexes and token patterns."""
