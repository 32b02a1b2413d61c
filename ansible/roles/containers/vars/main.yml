containers_programs: "{{ preflight_found.program | default([]) }}"
containers_packages: >-
  {{ ([] if 'dockerd' in containers_programs else containers_docker[preflight_found.system[0]] | default(['docker.io']))
  + ([] if 'nvidia-container-runtime-hook' in containers_programs else ['nvidia-container-toolkit']) }}
containers_docker:
  debian-13: [docker.io, docker-cli]
containers_runtime:
  runtimes:
    nvidia:
      path: nvidia-container-runtime
      args: []
