question: How many of the non-clicks are worth keeping, and does recalibration undo the rest?
vary:
  sampling.negative_rate: [0.0001, 0.001, 0.0025, 0.005, 0.0075, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 1.0]
recommend: {subject: Negative rate, saves: non-clicks in training}
claims:
  negative_rate_optimum:
    section: "6.2"
    says: Keeping 2.5% of non-clicks is as good as any other of the paper's rates
    cost_of: 0.025
    against: [0.0001, 0.001, 0.0025, 0.005, 0.0075, 0.01, 0.05, 0.075, 0.1]
    variants: "rate {}"
    at_most: 0.001
    margin: ours
    note: The paper's best rate belongs to its own click rate.
  recalibration_restores:
    section: "6.3"
    says: Recalibration restores the unsampled model's calibration
    metric: calibration
    gap_of: 0.025
    against: 1.0
    variants: "rate {}"
    at_most: 0.02
    margin: ours
    figure: 2
    note: At the rate 0.025.
figures:
  - {x: &kept Share of non-clicks kept, y: "NE, relative to no sampling", log_x: true}
  - metric: calibration
    x: *kept
    y: Calibration, recalibrated
    log_x: true
    paper: {"paper, approximate": [[0.0001, 0.995], [0.025, 0.995], [0.1, 0.995]]}
  - {metric: ne_uncorrected, x: *kept, y: "NE, not recalibrated", log_x: true, log_y: true}
  - {metric: calibration_uncorrected, x: *kept, y: "Calibration, not recalibrated", log_x: true, log_y: true}
  - {metric: click_share, x: *kept, y: Share of the sample that is clicks, log_x: true}
