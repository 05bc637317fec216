"""The span task: named entities and other labelled spans."""
