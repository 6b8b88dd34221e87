"""The servers, scripted models and simulations that tests and benchmarks share."""
