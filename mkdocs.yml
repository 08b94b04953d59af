# Read by Zensical, after docs/site/gather.py has gathered the pages: see `make docs`.
site_name: tfqnn
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false  # so that the site opens from disk

theme:
  font: false  # it would come from the network
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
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
            allow_inspection: false
            extensions: [docs/site/docstrings.py]
            filters: ["!^_", "!^(real_rows|simulation|variables_and_positions)$"]  # those serve other packages of ours
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/classifier.md
      - tutorials/convolution.md
      - tutorials/noise.md
      - tutorials/phases.md
      - tutorials/kernel-svm.md
      - tutorials/born-machine.md
      - tutorials/vqe.md
      - tutorials/cartpole.md
  - Manual:
      - layers.md
      - circuits.md
      - quantum-data.md
      - noise.md
      - training.md
      - kernels.md
      - analysis.md
      - models.md
      - saving.md
      - engines.md
      - wide.md
      - propagation.md
      - migrating.md
  - Reference:
      - reference/README.md
      - reference/limits.md
      - reference/formats.md
      - reference/tfqnn.md
      - reference/activations.md
      - reference/analysis.md
      - reference/callbacks.md
      - reference/circuits.md
      - reference/datasets.md
      - reference/estimators.md
      - reference/kernels.md
      - reference/layers.md
      - reference/models.md
      - reference/noise.md
      - reference/tuning.md
  - The project:
      - architecture.md
      - benchmarks.md
  - Results:
      - results.md
      - results/dou.md
      - results/bowles.md
      - results/qian.md
      - results/tuned.md
      - results/running.md
