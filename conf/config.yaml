# Hydra's entry point. Settings live in params.yaml, where DVC can see them; leafclick adds the
# chosen files of datasets/ and studies/.
defaults:
  - params
  - _self_

hydra:
  searchpath: [file://.]
