"""A diagnosis as text, JSON or a page."""
