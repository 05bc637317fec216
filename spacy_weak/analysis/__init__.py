"""Labelling function analysis, explanations, suggestions and model selection."""
