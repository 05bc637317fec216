"""Enriched Text Format: a parse written as tagged text, and patterns over it."""

from .render import to_etf

__all__ = ["to_etf"]
