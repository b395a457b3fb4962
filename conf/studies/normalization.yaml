question: What does normalization do for gradient descent, and for the converged model?
protocol: normalization
rates: [0.00001, 0.0001, 0.001, 0.01, 0.1]
steps: 2000
cancer_splits: 20  # random 80/20 splits of scikit-learn's breast cancer data
log_samples: 3     # random samples of the click log's quantities,
log_rows: 1500     # each of this many training rows and test rows
figures:
  - {series: [at convergence], x: Normalization, y: "NE of plain LR, relative to the first variant"}
  - metric: final_loss
    data: breast cancer
    series: &cancer ["breast cancer, none", "breast cancer, minmax", "breast cancer, standard", "breast cancer, bins"]
    x: Learning rate
    y: Final training loss
    log_x: true
    log_y: true
  - {metric: accuracy, data: breast cancer, series: *cancer, x: Learning rate, y: Test accuracy, log_x: true}
  - {metric: training_loss, data: breast cancer, series: *cancer, x: Step, y: Training loss, log_x: true, log_y: true}
  - metric: final_loss
    series: &log ["click log, none", "click log, minmax", "click log, standard", "click log, bins"]
    x: Learning rate
    y: Final training loss
    log_x: true
    log_y: true
  - {metric: training_loss, series: *log, x: Step, y: Training loss, log_x: true, log_y: true}
