"""The `spacy weak` commands. spaCy imports them for every command, so their imports are lazy."""
