# Hydra's entry point. Settings live in params.yaml, where DVC can see them; leafclick adds the
# chosen file of datasets/ as `data`, and a file of studies/ as `plan`.
defaults:
  - params
  - _self_

hydra:
  searchpath: [file://.]
