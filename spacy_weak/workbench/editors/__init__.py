"""Editors for the rule files and gold files of a project. They preserve all other content."""
