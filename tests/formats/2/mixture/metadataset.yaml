__module__: megatron.energon
__class__: MetadatasetV2
splits:
  train:
    blend:
    - path: filmed
      weight: 0.25
    - path: stills
      weight: 0.75
