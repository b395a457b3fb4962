question: How much accuracy does a uniform sample cost?
vary: {sampling.uniform_rate: [0.001, 0.01, 0.1, 0.5, 1.0]}
recommend: {subject: Uniform sample, saves: training rows}
claims:
  tenth_of_data_suffices:
    section: "6.1"
    says: A tenth of the rows costs little
    cost_of: 0.1
    against: 1.0
    variants: "rate {}"
    at_most: 0.01
figures:
  - x: Share of training rows kept
    y: NE, relative to all rows
    log_x: true
    paper: {"paper, approximate": [[0.1, 1.01], [1.0, 1.0]]}
  - {metric: calibration, x: Share of training rows kept, y: Calibration, log_x: true}
