format: 3           # of this file and the pipeline around it; not a setting

dataset: simulated  # a file in conf/datasets
seed: 0

split:              # shares of the days; of the rows, if the log has no timestamps or under five days
  validation: 0.15
  test: 0.2

serving:
  refresh: 1h       # how often you will run `leafclick update`: a duration, 0s (continuous) or never
  lateness: 6h      # how far behind the newest rows a row may still arrive in an update

features:
  windows: [1h, 1d]          # history is counted over each of these, and over all time
  smoothing: 10              # a click rate leans on its prior as if on this many impressions
  half_lives: [30m, 6h, 3d]  # of each entity's clicks over expected clicks; [] leaves out most ages too
  effects: true              # an online Bayesian model of every category, which updates advance
  retention: 30d             # a model forgets an entity that it has not seen for this long
  min_count: 2               # a category on fewer training rows is "rare"
  max_vocabulary: 50000      # per column; the less frequent categories are "rare" too
  version: 3                 # of the history: 2 is several times larger, and depends on the order of ties

# For linear models: any of none, minmax, standard and bins. minmax and standard first take the log
# of a count and the log-odds of a rate.
normalizations: [standard, minmax, bins]

sampling:
  uniform_rate: 1.0   # the share of training rows to keep
  negative_rate: 1.0  # the share of non-clicks to keep; predictions are corrected for it
  tuning_ratio: 5     # compare settings on this many non-clicks for each click; null is all

trees:
  max_trees: 1000
  max_leaves: 12
  learning_rate: 0.1
  patience: 15           # rounds with no validation gain before stopping; null never stops early
  min_rows_per_leaf: 20
  l2: 30
  feature_fraction: 0.3
  random_splits: false   # try one random threshold per feature, as extremely randomized trees do
  max_categories: 64     # the trees do not see a column with more categories than this
  negative_ratio: 5      # grow on this many weighted non-clicks for each click; null is all
  max_bins: 63           # thresholds to choose among for each feature; null is LightGBM's own 255
  quantized: true        # round the gradients to small integers, which are quicker to add up
  tuning:                # changes to try beside the settings above; validation rows pick one
    - {random_splits: true, max_categories: 10000000, feature_fraction: 0.5}
    - {random_splits: true, max_leaves: 48, l2: 100}

linear:
  # The inverse penalties that validation rows choose among, as scikit-learn's C.
  c: [0.000001, 0.000003, 0.00001, 0.00003, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10]
  clip_outliers: true  # hold numeric features within the range of the training rows' inliers
  # Normalizations after the first start from its penalties. bins is tuned further only if that
  # comes this close to the first one's loss. null tunes each one from the start.
  screening_margin: 0.005

best:
  recipes: [stacked_on_lr, lr, trees, trees_on_lr, trees_without_counters]  # in order of preference
  cross_validate: true  # judge averages out of sample, and prefer the earlier of two close recipes
  trees:                # the changes to `trees` of the recipes that grow a forest of their own
    trees_on_lr: {max_leaves: 31, l2: 100}
    trees_without_counters:
      {random_splits: true, max_categories: 10000000, feature_fraction: 0.5, max_bins: 255}

refit: true  # after tuning, fit the measured models again on the training and validation rows

contenders: []  # files in conf/models: other classifiers to measure on the same rows and features

evaluation:
  resamples: 1000
  between_days: true  # intervals count the variation between test days, as well as between users
  folds: 1            # rolling test periods; each more repeats the training and the studies

study:
  names:  # files in conf/studies
    - structure
    - conditions
    - normalization
    - tree_count
    - refresh
    - freshness
    - learning_rates
    - importance
    - feature_groups
    - uniform_sampling
    - negative_sampling
    - recipes
    - join_window
    - outage
  max_rows: 1000000  # on a longer log, studies that refit use this many rows, evenly spaced
  seeds: 3           # an ablation repeats each fit with this many seeds
  tolerance: 0.002   # recommend the cheapest value that costs at most this share of NE
  # Studies refit dozens of forests, the reference among them, so they take longer steps.
  trees: {learning_rate: 0.2, patience: 8}

tracking:
  model_name: leafclick  # in MLflow's registry; projects that share a server need different names
  # What `leafclick promote` tolerates, as shares: of the observed clicks, and of the champion's loss.
  max_calibration_error: 0.1  # the report's decision follows it too
  max_loss_increase: 0.005

compute:                  # of these, only distributed_fit changes results and reruns stages
  cores: null             # how many to use; null is all of them
  memory: 4GB
  scheduler: null         # the address of a Dask scheduler, whose workers then run ingest, features and the studies
  distributed_fit: false  # also spread each fit of the main models over them; not bit-repeatable
