"""Where telemetry comes from: the Hub, a user's folder or the generator."""
