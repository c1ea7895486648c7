"""One module for each type of feature."""
