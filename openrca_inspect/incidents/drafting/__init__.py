"""Drafting a system.toml from telemetry."""
