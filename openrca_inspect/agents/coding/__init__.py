"""Claude Code and Codex CLI, run in the sandbox by inspect-swe."""
