question: What does normalization do for gradient descent, and for the converged model?
protocol: normalization
rates: [0.00001, 0.0001, 0.001, 0.01, 0.1]  # and four powers of ten that suit each scaling
steps: 2000
cancer_splits: 20  # random 80/20 splits of scikit-learn's breast cancer data
log_samples: 3     # random samples of the click log's numeric features,
log_rows: 1500     # each of this many training rows and test rows
claims:
  scaling_speeds_descent: &speed
    section: normalization
    says: Gradient descent reaches a lower loss on standardized inputs than on raw ones
    effect: standard_over_raw
    at_least: 0
    margin: ours
    figure: 5
  scaling_allows_larger_steps: &steps
    section: normalization
    says: Standardizing allows a learning rate at least 100 times as high
    effect: rate_ratio
    at_least: 100
    margin: ours
    figure: 5
  standard_beats_minmax: &minmax
    section: normalization
    says: Standardizing reaches a lower loss than min-max scaling
    effect: standard_over_minmax
    at_least: 0
    margin: ours
    figure: 5
  cancer_scaling_speeds_descent: {<<: *speed, effect: cancer_standard_over_raw, data: breast cancer, figure: 2}
  cancer_scaling_allows_larger_steps: {<<: *steps, effect: cancer_rate_ratio, data: breast cancer, figure: 2}
  cancer_standard_beats_minmax: {<<: *minmax, effect: cancer_standard_over_minmax, data: breast cancer, figure: 2}
figures:
  - {series: [at convergence], x: Normalization, y: "NE of plain LR, relative to the best on validation rows"}
  - metric: final_loss
    data: breast cancer
    series: &cancer ["breast cancer, none", "breast cancer, minmax", "breast cancer, standard", "breast cancer, bins"]
    x: Learning rate
    y: Final training loss
    log_x: true
    log_y: true
    y_max: 1
  - {metric: accuracy, data: breast cancer, series: *cancer, x: Learning rate, y: Test accuracy, log_x: true}
  - {metric: training_loss, data: breast cancer, series: *cancer, x: Step, y: Training loss, log_x: true, log_y: true, y_max: 1}
  - metric: final_loss
    series: &log ["click log, none", "click log, minmax", "click log, standard", "click log, bins"]
    x: Learning rate
    y: Final training loss
    log_x: true
    log_y: true
    y_max: 1
  - {metric: training_loss, series: *log, x: Step, y: Training loss, log_x: true, log_y: true, y_max: 1}
