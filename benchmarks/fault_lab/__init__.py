"""Outages of real programs on loopback, to measure `openrca diagnose` on."""
