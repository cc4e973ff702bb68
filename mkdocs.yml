site_name: udiff
site_description: Forward-mode automatic differentiation for NumPy code
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false # so that site/index.html opens without a server

nav:
  - Getting started: index.md
  - Transforms: transforms.md
  - The backend: backend.md
  - Existing code: existing-code.md
  - jit: jit.md
  - SciPy: scipy.md
  - Large problems: scale.md
  - Custom rules: custom-rules.md
  - Teaching tools: teaching.md
  - Conventions and limits: conventions.md
  - Coming from JAX or Autograd: from-jax.md
  - Supported functions: supported.md
  - API: api.md
  - Architecture: architecture.md
  - Benchmarks: benchmarks.md

hooks:
  - docs/supported.py
exclude_docs: |
  *.py
  __pycache__/
validation:
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight:
      noclasses: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            filters: ["!^_"]

extra_css:
  - extra.css
