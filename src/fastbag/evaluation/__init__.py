"""How well a learner will predict, measured on the rows that its resamples and folds leave out."""
