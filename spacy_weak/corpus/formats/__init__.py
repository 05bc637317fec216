"""One reader for each file format, and one for the records of each annotation tool."""
