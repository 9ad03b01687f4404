site_name: RippleStream
theme:
  name: readthedocs
  # Pygments colours the code, so the pages load nothing from elsewhere.
  highlightjs: false
extra_css: [manual.css]
hooks: [scripts/fill-references.py]
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.highlight: { noclasses: true, pygments_lang_class: true }
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_options: { warnings: false }
            extensions: [scripts/fill-references.py]
            inherited_members: true
            members_order: source
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Start: README.md
  - install.md
  - Tutorials:
      - For an analyst: tutorials/analyst.md
      - For a camera's owner: tutorials/camera.md
      - For a gateway's engineer: tutorials/gateway.md
      - For a plugin's author: tutorials/plugin.md
  - Basics: [store.md, tune.md, python.md, rust.md]
  - Sensor readings: [series.md, tables.md, corrections.md]
  - Video: [video.md, recordings.md, models.md]
  - Questions: [sql.md, search.md, spark-dask.md]
  - Gateways: [agent.md, messages.md, replication.md, core.md]
  - Upkeep: [retention.md, damage.md, backups.md]
  - Going further: [plugins.md, cluster.md, placement.md, datasets.md]
  - Reference: [glossary.md, reference/command.md, reference/python.md, reference/files.md]
  - Formats: [formats/store.md, formats/series.md, formats/video.md, formats/cluster.md]
  - Benchmarks:
      - benchmarks/series.md
      - benchmarks/video.md
      - benchmarks/replication.md
      - benchmarks/agent.md
      - benchmarks/cluster.md
      - benchmarks/placement.md
      - benchmarks/building.md
      - benchmarks/paper.md
