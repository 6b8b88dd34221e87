"""Answering `pd.read_csv` of a large file with the frame that pandas once made of it."""
