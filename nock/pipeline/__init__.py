"""`Dataset` and its operations. Nothing here knows of builders or files."""
