"""The checks that a saved model passes before any other kernel may read it."""
