"""Users' own folders and tables as datasets."""
