split_parts:
  train:
  - train/shard-000000.tar
  - train/shard-000001.tar
  val:
  - val/shard-000000.tar
exclude: []
