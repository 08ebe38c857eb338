site_name: ompi-py
site_description: Faster messages for mpi4py programs, and OpenSHMEM on NumPy arrays
site_dir: build/site
use_directory_urls: false # So that the site can be read from its folder, without a server.

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/site_hooks.py]
exclude_docs: |
  site_hooks.py
  __pycache__/

theme:
  name: readthedocs
extra_css: [site.css]

nav:
  - Home: index.md
  - tutorial.md
  - How to:
      - how-to/speed-up.md
      - how-to/find-a-hang.md
      - how-to/profile.md
      - how-to/cluster.md
      - how-to/check-a-link.md
      - how-to/mixed-programs.md
      - how-to/compiled-loops.md
      - how-to/openshmem.md
  - Reference:
      - reference/mpi.md
      - reference/methods.md
      - reference/failures.md
      - reference/troubleshooting.md
      - reference/checksums.md
      - reference/commands.md
      - reference/parameters.md
      - reference/process.md
      - reference/compiled.md
      - reference/openshmem.md
  - About:
      - real-programs.md
      - performance.md
      - architecture.md
      - contributing.md
      - changelog.md
