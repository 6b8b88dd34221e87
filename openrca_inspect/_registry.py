"""The entry point: importing it registers our tasks, solvers and scorer with Inspect."""
