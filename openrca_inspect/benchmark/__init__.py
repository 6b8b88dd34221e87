"""What the benchmark asks: systems, failures, questions and their scoring points."""
