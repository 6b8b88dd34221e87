"""A task's options, putting it together, and each sample's set-up."""
