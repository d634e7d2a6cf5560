site_name: cxrprep
site_description: From chest-imaging datasets to trained, honestly evaluated classifiers
use_directory_urls: false  # So that site/index.html also works as a file.
hooks: [tools/docs_hooks.py]

theme:
  name: material
  font: false  # The site fetches nothing from other hosts.
  features: [navigation.sections, navigation.footer, content.code.copy]
  icon:
    logo: material/lungs
  palette:
    primary: blue grey
extra_css: [manual.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - tutorial.md
  - glossary.md
  - How-tos:
      - how-to/download.md
      - how-to/own-data.md
      - how-to/build.md
      - how-to/train.md
      - how-to/findings.md
      - how-to/check-a-score.md
      - how-to/robust.md
      - how-to/use-a-run.md
      - how-to/thresholds-and-subgroups.md
      - how-to/write-a-paper.md
      - how-to/experiments.md
      - how-to/extending.md
      - how-to/cluster.md
      - how-to/read-a-cache.md
      - how-to/developing.md
  - Reference:
      - reference/commands.md
      - reference/api.md
      - reference/folders-and-tables.md
      - reference/findings.md
      - reference/sources.md
      - reference/cohorts.md
      - reference/patients.md
      - reference/reading.md
      - reference/features.md
      - reference/audit.md
      - reference/runs.md
      - reference/networks.md
      - reference/dssae.md
      - reference/hardware.md
      - reference/measures.md
      - reference/paper.md
      - reference/cache-format.md
      - reference/outputs.md
  - Explanations:
      - explanation/multi-feature.md
      - explanation/moments.md
      - explanation/lung-masks.md
      - explanation/pa-vit.md
      - explanation/dssae.md
      - explanation/cache.md
  - Measurements:
      - results.md
      - performance.md
