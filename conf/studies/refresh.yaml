question: How often must the served model be updated with new labels?
protocol: refresh
refreshes: [0s, 1h, 6h, 1d, never]  # and that of serving.refresh
figures:
  - {x: Refresh, y: "NE, relative to the most frequent refresh"}
  - {metric: calibration, x: Refresh, y: Calibration}
