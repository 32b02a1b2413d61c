packages_missing: "{{ preflight_found.missing | default([]) }}"
packages_record: "/var/lib/gpurig/apt/wanted{{ preflight_host.prefix | replace('/', '-') }}"
packages_lacking: "{{ preflight_environment.layers | selectattr('name', 'in', packages_plan.lacking) }}"
