"""What runs inside the sandbox. Nothing here imports Inspect."""
