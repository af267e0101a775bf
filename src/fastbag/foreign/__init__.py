"""Other libraries' learners as members: any object with `fit` and `predict`, on X in the form it came in."""
