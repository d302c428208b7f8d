name: rltoolkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  # The package
  - anyascii
  - anywidget
  - comm
  - filelock
  - flask
  - gymnasium
  - ipywidgets
  - lazy-loader
  - matplotlib-base
  - llvmlite
  - numba
  - numpy
  - orjson
  - pandas>=3
  - pillow
  - platformdirs
  - protobuf
  - pyarrow
  - python-duckdb
  - python-isal
  - pytorch
  - safetensors
  - scipy
  - tqdm
  # Notebooks
  - jupyterlab
  # The extras: export, warm starts and clusters
  - distributed
  - h5py
  - onnx
  - onnxruntime
  - onnxscript
  - stable-baselines3
  # Tests and checks
  - hatchling
  - hypothesis
  - lark
  - mypy
  - nbval
  - psutil
  - pytest
  - pytest-xdist>=3.8
  - ruff
  - pip:
      - -e .
      - import-linter
      - minari
      - pettingzoo
      - playwright
      - ptars
