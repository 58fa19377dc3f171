# `make docs` builds the manual. Open build/site/index.html; it needs no server and no network.
site_name: tfxio_lite
site_dir: build/site
use_directory_urls: false
strict: true

nav:
  - Start:
      - Overview: index.md
      - Installing: installing.md
      - Tutorial: tutorial.md
  - Guides:
      - Tables and recommenders: tables.md
      - Images: images.md
      - TensorFlow Datasets and robots: tfds.md
      - TFX: tfx.md
  - Tasks:
      - Training: training.md
      - Keras, PyTorch and JAX: frameworks.md
      - Filtering, splitting, mixing and caching: rows.md
      - Serving: serving.md
      - Analysis: analysis.md
      - Beam, Ray and Spark: engines.md
  - Reference:
      - API: api.md
      - Tensors: tensors.md
      - Formats: formats.md
      - Files and writing: files.md
      - Order, resuming and memory: order.md
      - Guarantees: guarantees.md
      - Performance: performance.md
  - Contributing:
      - Architecture: architecture.md
      - Adding a format: adding-a-format.md
      - Developing: developing.md

exclude_docs: |
  /site/*.py
  /site/*.txt
  __pycache__
not_in_nav: /repository/
hooks: [docs/site/repository_links.py]
extra_css: [site/style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # it would come from a network
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false  # reads the source, so the core need not be built
            docstring_options: {warn_missing_types: false, returns_multiple_items: false, returns_named_value: false}
            docstring_section_style: list
            extensions: [docs/site/docstrings.py]
            filters: ["!^_", "^__(len|iter|arrow_c_stream)__$"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false  # most are private
            show_root_heading: true
            show_root_full_path: false
            show_source: false
