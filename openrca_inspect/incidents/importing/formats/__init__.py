"""One module for each format. Each has a `read`, which hands its rows to an `Intake`."""
