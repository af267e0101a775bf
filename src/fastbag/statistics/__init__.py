"""Bootstrap statistics and their intervals. `calls` has the steps in order, and CONTRIBUTING.md follows them."""
