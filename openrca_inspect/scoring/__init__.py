"""Reading answers and matching them with scoring points."""
