# One machine with GPUs. For several cards, add `--resources gpu=N`: each job gets one to itself.
cores: all
resources:
  gpu: 1
keep-going: true
