"""The running operator: it feeds the engine from the API server, and carries out its decisions."""
