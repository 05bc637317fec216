"""The components that vote."""
