"""Label models for whole texts."""
