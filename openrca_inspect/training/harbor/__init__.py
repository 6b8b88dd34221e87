"""The cases as tasks for Harbor, which runs them under its own agents."""
