"""The server of `spacy weak serve`, which keeps a project in memory and follows its files."""
