"""Source files: fetched, checked and unpacked."""
