- id: firstfault
  name: firstfault
  description: Finds checkpoint save and load bugs in PyTorch code before it runs
  entry: firstfault check
  language: python
  types: [python]
  # One process for all files, so that the project is read once and a save meets its load.
  require_serial: true
