environment_pam: "{{ preflight_found.pam | default([]) | join('\n') }}"
environment_variables: "{{ environment_pam | gpurig_pam_variables(preflight_settings) }}"
