"""Rewriting telemetry with other names and dates. The host chooses them, and keeps them."""
