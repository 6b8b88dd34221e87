"""The host's side of the sandbox: compose files, checks and the tools."""
