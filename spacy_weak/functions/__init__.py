"""Registered labelling functions and classifiers that work for any language."""
