site_name: tsallis-sparse
site_description: A sparse GCN in JAX with a masked Tsallis loss, and its benchmarks
strict: true
use_directory_urls: false # So that site/index.html opens without a server.
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
watch: [README.md, examples, tsallis_sparse]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # They would come from the network.
  palette:
    primary: blue grey
  features: [content.code.copy, navigation.footer, navigation.sections]
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/hooks.py]
            docstring_style: null # The extension has made them Markdown.
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            line_length: 80

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Jobs:
      - scaling.md
      - architectures.md
      - kernel.md
      - loss.md
      - regression.md
      - gpu.md
      - hosts.md
      - graphs.md
      - audit.md
  - Reference:
      - reference/experiment.md
      - reference/methods.md
      - reference/python.md
      - reference/api.md
      - reference/flags.md
      - reference/files.md
      - reference/records.md
      - reference/benchmarks.md
      - design.md
  - Results:
      - reference/performance.md
      - reference/accuracy.md
