# The pipeline. Settings are in params.yaml. `check` fingerprints what DVC cannot watch: the raw
# files (data.json), and the code and libraries that each stage imports (code/STAGE.json).
stages:
  check:
    cmd: sh stage.sh check
    always_changed: true
    params: [dataset]
    outs:
      - artifacts/inputs/data.json: {cache: false}
      - artifacts/inputs/code: {cache: false}

  ingest:
    cmd: sh stage.sh ingest
    deps:
      - artifacts/inputs/code/ingest.json
      - artifacts/inputs/data.json
      - conf/datasets/${dataset}.yaml
    outs:
      - artifacts/log
      - reports/data.json: {cache: false}

  split:
    cmd: sh stage.sh split
    deps:
      - artifacts/inputs/code/split.json
      - artifacts/log
    params: [split]
    outs:
      - reports/split.json: {cache: false}

  features:
    cmd: sh stage.sh features
    deps:
      - artifacts/inputs/code/features.json
      - artifacts/log
      - reports/split.json
    params: [features, serving, trees.max_categories]
    outs: [artifacts/features, artifacts/featurizer]

  normalize:
    matrix:
      variant: ${normalizations}
    cmd: sh stage.sh normalize ${item.variant}
    deps:
      - artifacts/inputs/code/normalize.json
      - artifacts/features
    params: [linear.clip_outliers]
    outs:
      - artifacts/scalers/${item.variant}.json

  train_gbdt:
    cmd: sh stage.sh train_gbdt
    deps:
      - artifacts/inputs/code/train_gbdt.json
      - artifacts/features
    params: [seed, sampling, trees, compute.distributed_fit]
    outs: [artifacts/trees, artifacts/records/train_gbdt.json]

  encode_leaves:
    cmd: sh stage.sh encode_leaves
    deps:
      - artifacts/inputs/code/encode_leaves.json
      - artifacts/features
      - artifacts/trees
    params: [compute.distributed_fit]
    outs: [artifacts/leaves.npy]

  train_lr:
    cmd: sh stage.sh train_lr
    deps:
      - artifacts/inputs/code/train_lr.json
      - artifacts/features
      - artifacts/scalers
      - artifacts/trees
      - artifacts/leaves.npy
    params: [seed, sampling, linear, normalizations, compute.distributed_fit]
    outs: [artifacts/linear, artifacts/records/train_lr.json]

  train_best:
    cmd: sh stage.sh train_best
    deps:
      - artifacts/inputs/code/train_best.json
      - artifacts/features
      - artifacts/trees
      - artifacts/leaves.npy
      - artifacts/linear
    params: [seed, sampling, trees, linear, best, compute.distributed_fit]
    outs: [artifacts/recipes, artifacts/records/train_best.json]

  refit:
    cmd: sh stage.sh refit
    deps:
      - artifacts/inputs/code/refit.json
      - artifacts/features
      - artifacts/trees
      - artifacts/linear
      - artifacts/recipes
    params: [seed, sampling, linear, refit, compute.distributed_fit]
    outs: [artifacts/measured]

  contender:
    matrix:
      name: ${contenders}
    cmd: sh stage.sh contender ${item.name}
    deps:
      - conf/models/${item.name}.yaml
      - artifacts/inputs/code/contender.json
      - artifacts/features
    params: [seed, sampling, refit]
    outs:
      - artifacts/contenders/${item.name}.npy

  folds:
    cmd: sh stage.sh folds
    deps:
      - artifacts/inputs/code/folds.json
      - artifacts/log
      - reports/split.json
    params:
      [evaluation.folds, features, serving, normalizations, seed, sampling, trees, linear, best, refit,
       study.max_rows, study.seeds, study.trees, compute.distributed_fit]
    outs: [artifacts/folds]

  evaluate:
    cmd: sh stage.sh evaluate
    deps:
      - artifacts/inputs/code/evaluate.json
      - artifacts/inputs/data.json
      - artifacts/log
      - artifacts/features
      - artifacts/featurizer
      - artifacts/recipes
      - artifacts/measured
      - artifacts/contenders
      - artifacts/folds
    params: [seed, features, serving, evaluation, contenders]
    outs:
      - artifacts/predictions.parquet
      - artifacts/evaluation.json
      - artifacts/records/evaluate.json
      - reports/metrics.json: {cache: false}
      - reports/segments.csv: {cache: false}
      - reports/plots: {cache: false}

  package:
    cmd: sh stage.sh package
    deps:
      - artifacts/inputs/code/package.json
      - artifacts/inputs/data.json
      - artifacts/log
      - artifacts/features
      - artifacts/featurizer
      - artifacts/recipes
      - artifacts/measured
    params: [seed, sampling, linear, features, refit, compute.distributed_fit]
    outs:
      [artifacts/backtest, artifacts/model, artifacts/hybrid, artifacts/columns.json, artifacts/rules.json]

  first_report:
    cmd: sh stage.sh first_report
    deps:
      - artifacts/inputs/code/first_report.json
      - artifacts/inputs/data.json
      - artifacts/evaluation.json
      - artifacts/columns.json
      - artifacts/rules.json
      - reports/data.json
      - reports/split.json
      - reports/metrics.json
      - reports/plots
    params: [dataset, tracking.max_calibration_error]
    outs:
      - reports/models.html: {cache: false}

  train_references:
    cmd: sh stage.sh train_references
    deps:
      - artifacts/inputs/code/train_references.json
      - artifacts/features
      - artifacts/trees
    params: [seed, sampling, trees, linear, study.max_rows, study.seeds, study.trees]
    outs: [artifacts/references]

  study:
    matrix:
      name: ${study.names}
    cmd: sh stage.sh study ${item.name}
    deps:
      - conf/studies/${item.name}.yaml
      - artifacts/inputs/code/study.json
      - artifacts/log
      - artifacts/features
      - artifacts/trees
      - artifacts/linear
      - artifacts/recipes
      - artifacts/measured
      - artifacts/featurizer
      - artifacts/references
      - artifacts/folds
    params:
      [seed, sampling, trees, linear, normalizations, best, refit, serving, evaluation,
       study.max_rows, study.seeds, study.trees]
    outs:
      - artifacts/studies/${item.name}.json
      - reports/studies/${item.name}.csv: {cache: false}

  report:
    cmd: sh stage.sh report
    deps:
      - artifacts/inputs/code/report.json
      - artifacts/inputs/data.json
      - artifacts/evaluation.json
      - artifacts/columns.json
      - artifacts/rules.json
      - artifacts/studies
      - reports/data.json
      - reports/split.json
      - reports/metrics.json
      - reports/plots
    params: [dataset, study.names, study.tolerance, tracking.max_calibration_error]
    outs:
      - reports/index.html: {cache: false}
      - reports/README.md: {cache: false}
      - reports/columns.csv: {cache: false}
      - reports/claims.csv: {cache: false}
      - reports/recommendations.csv: {cache: false}
      - reports/effects.json: {cache: false}
      - reports/figures: {cache: false}

  track:
    cmd: sh stage.sh track
    always_changed: true  # a stage restored from the cache logs nothing, so this one logs for all
    deps:
      - artifacts/records
      - artifacts/model
      - reports/index.html

metrics:
  - reports/metrics.json
  - reports/effects.json

plots:
  - Reliability:
      x: predicted
      y:
        reports/plots/reliability_lr.csv: observed
        reports/plots/reliability_trees.csv: observed
        reports/plots/reliability_hybrid.csv: observed
        reports/plots/reliability_best.csv: observed
      x_label: Predicted click rate
      y_label: Observed click rate
  - reports/claims.csv:
      template: bar_horizontal
      x: estimate
      y: claim
  - reports/figures
