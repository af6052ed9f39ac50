site_name: pycito
site_description: Neural networks as statistical models, compatible with the R package cito
strict: true

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, toc.follow]

nav:
  - Home: index.md
  - vignettes.md
  - coming-from-r.md
  - Fitting:
      - formulas.md
      - raw-tables.md
      - losses.md
      - training.md
      - recipe.md
      - tuning.md
      - schedules.md
      - control.md
      - objectives.md
      - parallel.md
  - Explaining:
      - explanations.md
      - uncertainty.md
      - debiasing.md
  - Images and other arrays:
      - cnn.md
      - mmn.md
      - architectures.md
      - array-inputs.md
  - Using a model:
      - notebooks.md
      - saving.md
      - settings.md
      - ecosystem.md
  - Reference:
      - reference.md
      - reference-models.md
      - reference-building-blocks.md
      - limits.md
      - performance.md
      - file-format.md
      - Code architecture: architecture.md

validation:
  nav:
    omitted_files: warn
  links:
    anchors: warn
    unrecognized_links: warn

hooks: [docs/tools/hooks.py]
exclude_docs: tools/

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/tools/docstrings.py]
            force_inspection: true  # the shared arguments of dnn, cnn and mmn are spelt out at import
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            line_length: 80
            members_order: alphabetical
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
