"""Counts and lists within sentences."""

from openrca_inspect.plurals_and_lists import counted, listed, rows_named

__all__ = ["counted", "listed", "rows_named"]
