- id: typeddev
  name: typeddev
  description: Find PyTorch's mixed-device errors without a GPU
  entry: typeddev check
  language: python
  types_or: [python, jupyter]
  # One process: the files share their parsed imports and one cache, and the command is parallel by itself.
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
