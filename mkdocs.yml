site_name: ivec
site_description: Predict classes or scores from speech with i-vectors and PLDA
site_dir: build/site
use_directory_urls: false # The pages then also open from a folder, with no server.
strict: true
exclude_docs: "*.py"

theme:
  name: readthedocs
  highlightjs: false # It would be loaded from another site.
extra_css: [manual.css]

nav:
  - Tutorial: index.md
  - How to:
      - Prepare your data: data.md
      - Run your kind of study: studies.md
      - Read and report the results: results.md
      - Score recordings: scoring.md
      - Change the features: frontends.md
      - Verify speakers, and use embeddings: toolkit.md
      - Run on a cluster: cluster.md
      - Troubleshooting and glossary: help.md
  - Reference:
      - Experiments and settings: settings.md
      - Systems and their methods: systems.md
      - API reference: api.md
      - Accuracy: accuracy.md
      - Performance: performance.md
      - Development: development.md

# With `strict`, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            heading_level: 3
            inherited_members: true
            members_order: source
            show_bases: false
            show_root_heading: true
            show_source: false
