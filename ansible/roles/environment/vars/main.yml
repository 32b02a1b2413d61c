environment_variables: "{{ preflight_found.pam | default([]) | join('\n') | gpurig_pam_variables(preflight_environment) }}"
