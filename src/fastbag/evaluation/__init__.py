"""How well a learner will predict, judged on the rows that its resamples and folds leave out."""
