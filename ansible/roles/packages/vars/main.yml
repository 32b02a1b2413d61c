packages_missing: "{{ preflight_found.missing | default([]) }}"
# rollback.yml sets this, to stage the environment that the host kept.
packages_previous: false
# The roles that stage layers, in the order of site.yml.
packages_roles: [packages, pytorch, cuda, tvm]
packages_lacking: >-
  {{ preflight_environment.layers | selectattr('name', 'in', packages_plan.lacking) if packages_plan.lacking else [] }}
