question: What does an outage of the click stream do to the online model, with the guard and without?
protocol: outage
span: 3d       # of the test rows, from the first; the outage begins at their middle impression
outage: 2h
aftermath: 4h  # measured too
window: 10m
publish_every: 15m
figures:
  - metric: relative_calibration
    x: Minutes since the outage began
    y: Calibration, relative to no outage
  - {x: Run, y: "NE, relative to no outage"}
