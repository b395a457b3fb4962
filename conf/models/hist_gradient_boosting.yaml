# A contender: add this file's name to `contenders` in params.yaml. See docs/contenders.md.
_target_: sklearn.ensemble.HistGradientBoostingClassifier
_categories_: {argument: categorical_features, max_codes: 64}
max_iter: 1000
learning_rate: 0.05
max_leaf_nodes: 12
l2_regularization: 30
max_features: 0.5
early_stopping: true  # on a random tenth of its rows
