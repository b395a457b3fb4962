question: How many trees are worth having?
protocol: tree_count
counts: [1, 3, 10, 30, 100, 200, 500, 1000, 2000]
hybrid_up_to: 200  # the claim is about the trees; a linear layer on more of them is slow to tune
claims:
  trees_saturate:
    section: "5.1"
    says: A second thousand trees adds next to nothing
    cost_of: 1000
    against: 2000
    variants: "{} trees"
    at_most: 0.001
    note: A negative cost means that the later trees overfit.
figures:
  - {x: Trees, y: "NE, relative to one tree", log_x: true}
  - {metric: kilobytes, series: [trees], x: Trees, y: Size of the LightGBM file in kB, log_x: true, log_y: true}
