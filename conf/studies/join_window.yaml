question: How long should the joiner wait for a click?
protocol: join_window
windows: [10s, 1m, 10m, 1h, 6h]
span: 1d          # of the test rows, from the first
publications: 8   # evenly spaced over that span
figures:
  - {metric: coverage, x: &window Window in seconds, y: Share of clicks joined, log_x: true}
  - {metric: calibration, x: *window, y: Calibration, log_x: true}
  - {x: *window, y: "NE, relative to the longest window", log_x: true}
  - {metric: rows_held, x: *window, y: Most impressions held, log_x: true, log_y: true}
