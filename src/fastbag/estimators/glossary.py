"""What each parameter, argument and fitted attribute of the models means. Docstrings take them by name."""

from ..docstrings import entries

TREE = entries("""
    max_depth : int, optional
        The most splits on the way to a leaf. By default there is no limit. With 0, a tree predicts the mean.
    min_samples_split : int or float, default 2
        The fewest copies of rows in a node that is split. A float is a share of the rows of X.
    min_samples_leaf : int or float, default 1
        The fewest copies of rows in a leaf. A float is a share of the rows of X.
    min_weight_fraction_leaf : float, default 0.0
        The least share of the bag's weight in a leaf, up to 0.5.
    max_features : int, float, {"sqrt", "log2"} or None
        How many features each node tries, or what share of them. None is all. More are tried while all so
        far are constant in the node. The default is "sqrt" in a forest classifier and in
        `ExtraTreeClassifier`, and otherwise all.
    max_leaf_nodes : int, optional
        The most leaves in a tree. The splits with the largest gains are kept.
    min_impurity_decrease : float, default 0.0
        The least by which a split must lower the tree's mean impurity.
    ccp_alpha : float, default 0.0
        The cost of a leaf in cost-complexity pruning, in units of mean impurity.
    categorical_features : "from_dtype", None, or a list of booleans, positions or names
        The columns that are split by category. By default, those of text or of a categorical type. Beside a
        list, text still is. An ordered type keeps its order.
    monotonic_cst : array-like of shape (n_features,) or dict, optional
        For each feature, 1 if the prediction must never fall as it rises, -1 if it must never rise, and 0
        otherwise. A dict gives some features by name or position. A classifier must have two classes, and
        the constraint is on the probability of the greater, in the order of y's type if it has one.
    date_parts : bool, optional
        Whether a column of dates is also split by weekday, day of the year, month, day of the month and time of
        day, where those vary. By default it is in an ensemble, and is not in a tree that is fitted by itself. A
        column with a monotonic constraint never is, nor is a stump's declared feature.
    splitter : {"best", "random"}
        Whether a node tries every threshold of a feature, or one that is drawn uniformly between its lowest
        and highest value there. The default is "random" in an extra tree, and otherwise "best".
    feature : int or str, optional
        The position or name of the column to split. By default, all columns are searched.
    threshold : float, or a time for a column of times, optional
        Rows with ``x < threshold`` go left, and a side with no rows predicts the mean of all. By default, the
        best threshold is searched for.
    """)

REGRESSION = entries("""
    criterion : {"squared_error", "friedman_mse", "absolute_error", "poisson"}, default "squared_error"
        What a split reduces. The first two grow the same tree. Under "absolute_error" leaves predict
        medians. A Poisson split must leave a positive mean on each side.
    quantiles : bool, default False
        Whether to keep the training rows of each leaf, and to calibrate their quantiles, for `predict_quantiles`.
    """)

CLASSIFICATION = entries("""
    criterion : {"gini", "entropy", "log_loss"}, default "gini"
        The impurity that a split reduces. The last two are the same.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
        A weight for each class, which multiplies `sample_weight`, with one dict for each column of y.
        "balanced" gives each class the same total weight in the whole data, and "balanced_subsample" in each
        bag. Under the ordinary bootstrap, a forest with a dict or "balanced" draws a row in proportion to its
        class's weight, but at most twice a bag on average, and the rest weighs it in gains and leaves. Leaf
        sizes then count distinct rows. Scores are not weighted by class.
    voting : {"soft", "hard"}, default "soft"
        Whether each member gives its probabilities, or one vote for its likeliest class. A learner without
        `predict_proba` votes hard.
    """)

ENSEMBLE = entries("""
    estimator : object with `fit` and `predict`, optional
        The learner that each member is a copy of. The default is a full decision tree. fastbag's trees and
        stumps run in compiled code. Any other learner is cloned, seeded and given its bag's rows, with
        repeats, in the form that X came in.
    n_estimators : int or "auto"
        The number of members: by default 100 in a forest and 10 in bagging. "auto" adds members until the
        out-of-bag `loss` is flat.
    bootstrap : bool
        Whether rows are drawn with replacement. The default is False for extra trees, and otherwise True.
    max_samples : int or float, optional
        The number of draws for each member, or their share of the rows. By default, as many as there are
        rows. A `scheme` replaces both this and `bootstrap`.
    max_features : int or float, default 1.0
        How many columns each member is given, or what share of them.
    bootstrap_features : bool, default False
        Whether columns are drawn with replacement.
    oob_score : bool, str, metric or callable, default False
        Whether to predict each row by the members whose bags left it out, which gives the attributes that
        start with ``oob_``. A metric such as "auc", or a function of ``(y_true, y_pred)``, then computes
        `oob_score_`. A function gets predicted labels or values, and in a weighted fit also `sample_weight`.
    loss : str, metric or callable, optional
        What ``n_estimators="auto"`` and ``shrinkage="auto"`` go by, named as in `prediction_error`. The default is
        the squared error for a regressor. For a classifier it is the Brier score, with the classes weighted as
        `class_weight` or `Balanced` asks.
    shrinkage : float or "auto", default 0.0
        How far each tree's values are drawn toward those of the nodes above them. The change from a node of
        weight n to its child is divided by ``1 + shrinkage / n``. "auto" chooses it by the out-of-bag `loss`.
    keep_members : bool, default True
        If False, each member is dropped once it has voted. The model then has out-of-bag results, in memory
        that hardly grows with the members, but cannot predict.
    warm_start : bool, default False
        Whether `fit` adds members to those already fitted. The result equals one larger fit.
    notes : object, optional
        Anything to keep in `record_`, such as ``{"cutoff": date(2024, 6, 30)}``.
    verbose : int, default 0
        Above 0, it means ``progress=True``.
    """)

ARGUMENTS = entries("""
    X : array-like, data frame, dict or sparse matrix of shape (n_rows, n_features)
        The features. A frame may hold text, categories and times, and NaN is a missing value. So may a dict of
        columns, a dict that is one row, or a list of those. After a fit, X must have the columns of that fit.
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        The targets: numbers for a regressor, and labels of any hashable type for a classifier. For survival, a
        structured array or two columns: whether the event happened, and the time.
    calibrate : bool, default True
        Whether to shift the quantiles outward as far as the fit's out-of-bag rows called for. Otherwise they are
        the forest's plain quantiles, which ignore `monotonic_cst` and often give intervals that are too narrow.
    check_input : bool, default True
        It is accepted because scikit-learn's trees take it, and has no effect: input is always checked.
    NotFittedError
        If the model has not been fitted.
    ValueError
        If the data or a parameter has a value that cannot be used. The message names it.
    TypeError
        If the data or a parameter has the wrong type.
    """)

ATTRIBUTES = entries("""
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had any.
    encoded_names_ : ndarray of shape (n_encoded,)
        The names of the columns that `encode` gives: those of X, and then any parts of dates.
    categories_ : list
        For each feature, its categories in the order of their codes, or None if it has none.
    n_outputs_ : int
        The number of columns of y.
    classes_ : ndarray, or a list with one for each column of y
        The labels, in the order of the columns of `predict_proba`.
    n_classes_ : int, or a list with one for each column of y
        The number of classes.
    unique_times_ : ndarray of shape (n_times,)
        The distinct times of the training rows, in order. The curves are read at these by default.
    seed_ : int
        The `random_state` that repeats the fit.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity, averaged over the trees. It favours features with many
        values.
    expected_value_ : float, or ndarray with one for each output or class
        The prediction that `shap_values` start from: the mean of the leaves, by their training weight.
    tree_ : TreeStructure
        The nodes as arrays, under scikit-learn's names. `export_text` prints them as rules.
    max_features_ : int
        The number of features that each node tries.
    estimator_ : object
        An unfitted learner with the members' parameters.
    estimators_ : list
        The fitted members, which cannot be changed. fastbag's trees take all the columns of X.
    estimators_samples_ : list of ndarray
        The rows that each member was fitted on, in order and with repeats.
    estimators_features_ : ndarray of shape (n_members, n_features_drawn)
        The columns that each member was given.
    n_estimators_ : int
        The number of members that were fitted.
    shrinkage_ : float
        The strength of the shrinkage that was used.
    record_ : dict
        The seed, design, settings, versions and fingerprints of the data, ready for ``json.dump``.
    oob_prediction_ : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        The mean prediction of the members that did not see each training row, or NaN where all did.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes) or (n_rows, n_classes, n_outputs)
        The probabilities from the members that did not see each training row, or NaN where all did.
    oob_votes_ : ndarray of shape (n_rows,)
        The number of members that did not see each training row.
    oob_coverage_ : float
        The share of the training rows that have an out-of-bag vote.
    oob_score_ : float
        R² or accuracy over the rows with out-of-bag votes, weighted by `sample_weight`.
    oob_error_ : float
        The mean squared error or the error rate over the same rows.
    oob_curve_ : ndarray of shape (n_members,)
        `oob_error_` after 1, 2, ... members.
    """)
