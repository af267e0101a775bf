"""How often 90% intervals between a forest's quantiles hold the target on real tables, by fifth of the prediction."""

import numpy as np

import fastbag as fb

from .calibration import read_table
from .printing import show

LEVELS, MOST_ROWS, N_FOLDS = [0.05, 0.95], 2500, 3
# None of these took part in choosing the calibration.
TABLES = """
    AER CASchools read math district school
    AER CPS1985 wage
    AER HousePrices price
    Ecdat MedExp med
    ISLR Auto mpg name
    ISLR Carseats Sales
    ISLR Credit Balance ID
    MASS Boston medv
    carData Salaries salary
    modeldata ames Sale_Price
    modeldata hotel_rates avg_price_per_room
    nycflights13 flights arr_delay tailnum time_hour
    plyr baseball hr id
    wooldridge k401ksubs nettfa
"""
FOREST = fb.RandomForestRegressor
# Each is given the constraint that suits the table, and whether to calibrate follows it.
CASES = {
    "Random forest": (lambda constraint: FOREST(), True),
    "Random forest, `calibrate=False`": (lambda constraint: FOREST(), False),
    "Random forest, leaves of 5": (lambda constraint: FOREST(min_samples_leaf=5), True),
    "Random forest, `monotonic_cst`": (lambda constraint: FOREST(monotonic_cst=constraint), True),
    "Extra trees, `bootstrap=True`": (lambda constraint: fb.ExtraTreesRegressor(bootstrap=True), True),
}


def choose_constraint(X, y):
    """On the numeric column that is most correlated with y."""
    correlations = X.select_dtypes("number").corrwith(y)
    name = correlations.abs().idxmax()
    return {name: int(np.sign(correlations[name]))}


def coverage_by_fifth(model, X, y, calibrate):
    """Each row is predicted by a model that was fitted on the other folds."""
    folds, found = np.arange(len(y)) % N_FOLDS, np.empty((len(y), 3))
    for fold in range(N_FOLDS):
        is_new = folds == fold
        model.set_params(quantiles=True, random_state=fold, n_jobs=1).fit(X[~is_new], y[~is_new])
        ends = model.predict_quantiles(X[is_new], LEVELS, calibrate=calibrate)
        found[is_new] = np.c_[ends, model.predict(X[is_new])]
    is_inside = (found[:, 0] <= y) & (y <= found[:, 1])
    return [is_inside[rows].mean() for rows in np.array_split(found[:, 2].argsort(kind="stable"), 5)]


def summarise(make_model, calibrate, tables):
    shares = np.array(
        [
            coverage_by_fifth(make_model(choose_constraint(X, y)), X, y.to_numpy(), calibrate)
            for X, y in tables
        ]
    )
    columns = shares.mean(axis=1), shares[:, 0], shares[:, -1]
    ranges = ("{:.0%}, {:.0%}, {:.0%}".format(*np.quantile(each, [0, 0.5, 1])) for each in columns)
    return *ranges, f"{np.count_nonzero(shares < 0.85)} of {shares.size}"


if __name__ == "__main__":
    tables = [read_table(line, MOST_ROWS) for line in TABLES.strip().splitlines()]
    show(
        ["Model", "All rows", "Lowest fifth", "Highest fifth", "Fifths under 85%"],
        ((name, *summarise(*case, tables)) for name, case in CASES.items()),
    )
