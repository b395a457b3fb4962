# A contender: `pip install catboost`, and add this file's name to `contenders` in params.yaml.
_target_: catboost.CatBoostClassifier
_categories_: {argument: cat_features}
iterations: 300
learning_rate: 0.06
has_time: true         # the rows are in time order
max_ctr_complexity: 1  # the features already hold the pairs that the dataset names
verbose: 50
allow_writing_files: false
