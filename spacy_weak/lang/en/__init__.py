"""Ready-made labelling functions for English."""
