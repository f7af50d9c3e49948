"""What is computed from finished fits: estimates, comparisons and predictions."""
