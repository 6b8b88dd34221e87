"""What can separate the names of a CSV file's header."""

SEPARATORS = ",;\t|"
