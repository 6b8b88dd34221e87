"""Putting a task together, and seeing each sample safely to its start."""
