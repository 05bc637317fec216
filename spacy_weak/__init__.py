"""Weak supervision for spaCy."""

# spaCy imports this package whenever it builds a pipeline, so each name loads on first use.
lazy from .analysis.diff import compare
lazy from .analysis.explanations import explain
lazy from .corpus.readers import read_docs
lazy from .corpus.writers import write_docs
lazy from .errors import WeakError
lazy from .etf import to_etf
lazy from .pipeline.function import reference
lazy from .pipeline.saving import save_pipeline
lazy from .pipeline.sources.function import add_labelling_function
lazy from .training.export import training_docs
lazy from .workbench.report import analyze

__all__ = [
    "WeakError",
    "add_labelling_function",
    "analyze",
    "compare",
    "explain",
    "read_docs",
    "reference",
    "save_pipeline",
    "to_etf",
    "training_docs",
    "write_docs",
]
