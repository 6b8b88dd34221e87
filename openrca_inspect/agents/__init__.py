"""The solvers and their prompts."""
