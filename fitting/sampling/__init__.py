"""From a hierarchy and a likelihood to converged draws."""
