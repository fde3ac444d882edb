site_name: turboloader
site_description: A fast data loader for PyTorch that reads your files in place
site_dir: build/site
use_directory_urls: false # The built site then also works from a folder, without a server.

nav:
  - Home: index.md
  - Start:
      - start/install.md
      - start/tutorial.md
      - start/from-torch.md
      - start/unchanged-scripts.md
  - Guides:
      - Reading data:
          - guides/loader.md
          - guides/sources.md
          - guides/images.md
          - guides/deferred-images.md
          - guides/csv.md
          - guides/hugging-face.md
          - guides/arrays.md
          - guides/records.md
          - guides/detection.md
          - guides/video.md
          - guides/audio.md
          - guides/robots.md
          - guides/weather.md
          - guides/volumes.md
          - guides/mixtures.md
          - guides/remote.md
          - guides/adding-a-format.md
      - Transforming it:
          - guides/transforms.md
          - guides/augmentation.md
          - guides/gallery.md
      - Training:
          - guides/distributed.md
          - guides/gpu.md
          - guides/jax.md
          - guides/caching.md
          - guides/tuning.md
          - guides/faults.md
  - Reference:
      - reference/index.md
      - reference/turboloader.md
      - reference/transforms.md
      - reference/integrations.md
      - reference/command.md
      - reference/benchmarks.md
  - Internals:
      - internals/architecture.md
      - internals/wheels.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The default fonts would be fetched from another site.
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - admonition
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
            allow_inspection: false # The source is only read, so the core need not be built.
            docstring_style: google
            docstring_options:
              warn_missing_types: false
            filters: ["!^_"]
            members_order: alphabetical
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_source: false
