"""`openrca import`: exports are read into staging, named, and merged into a folder."""
