"""The classification tasks: classes of whole texts, and of units such as sentences."""
