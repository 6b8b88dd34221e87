"""The tools for an incident of your own. Nothing here knows a label, a half hour or Inspect."""
