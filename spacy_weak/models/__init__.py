"""Label models: arrays in, arrays out, no spaCy."""
