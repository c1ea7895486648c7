"""Users' files as datasets that are read where they lie."""
