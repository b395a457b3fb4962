question: How many trees are worth having?
protocol: tree_count
counts: [1, 3, 10, 30, 100, 200, 500, 1000, 2000]
claims:
  trees_saturate:
    section: "5.1"
    says: Stopping at 1,000 of 2,000 trees costs next to nothing
    cost_of: 1000
    against: 2000
    at_most: 0.001
    note: A negative cost means that the later trees overfit.
figures:
  - {x: Trees, y: "NE, relative to one tree", log_x: true}
  - {metric: kilobytes, series: [trees], x: Trees, y: Size of the LightGBM file in kB, log_x: true, log_y: true}
