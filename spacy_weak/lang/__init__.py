"""Language-specific labelling functions and word lists."""
