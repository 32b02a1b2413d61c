site_name: gpurig
strict: true
theme:
  name: readthedocs
  highlightjs: false # It would load from another site.
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Tutorial: index.md
  - Guides:
      - revive.md
      - daily.md
      - hosts.md
      - clusters.md
      - troubleshooting.md
      - bench.md
  - Reference:
      - commands.md
      - spec.md
      - findings.md
      - matrix.md
      - api.md
  - The project:
      - how-it-works.md
      - development.md
