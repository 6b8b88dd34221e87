"""Cases, labels, splits and questions."""
