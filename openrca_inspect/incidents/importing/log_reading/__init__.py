"""Reading logs, however they were written and saved."""
