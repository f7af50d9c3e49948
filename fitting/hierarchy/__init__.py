"""From formulas and priors to the value of every parameter on every trial."""
