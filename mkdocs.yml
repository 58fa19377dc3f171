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
      - Training with the Loader: loader.md
      - Keras and tf.data: keras.md
      - PyTorch: pytorch.md
      - JAX: jax.md
      - Tensors: tensors.md
      - Features for a model: features.md
      - Images and your own functions: images.md
      - TensorFlow Datasets and robots: tfds.md
      - Filtering, splitting and mixing: rows.md
      - Caching and indexing rows: caching.md
      - Serving: serving.md
      - TFX pipelines: tfx.md
      - Analysis: analysis.md
      - Large data: engines.md
      - Remote files: remote-files.md
      - Writing: writing.md
      - Coming from tfx-bsl: from-tfx-bsl.md
  - Reference:
      - API: api.md
      - Batches and their options: training.md
      - Order, resuming and memory: order.md
      - Command line: command-line.md
      - Files: files.md
      - Formats: formats.md
      - CSV: csv.md
      - Avro: avro.md
      - Protos: protos.md
      - Graph decoders: graph-decoders.md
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
