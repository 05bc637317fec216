"""Label models for spans."""
