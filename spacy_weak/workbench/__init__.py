"""The workbench in a browser: as a report in one file, and live."""
