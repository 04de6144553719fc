split_parts:
  train:
  - train/shard-000000.tar
exclude: []
