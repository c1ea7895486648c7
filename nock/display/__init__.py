"""Datasets for people to look at: in a terminal, on a page and in a notebook."""
