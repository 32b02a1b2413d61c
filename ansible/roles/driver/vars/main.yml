driver_has_headers: "{{ driver_headers.stdout is search('Candidate: \\d') }}"
driver_is_custom_kernel: "{{ 'headers' in preflight_found and not driver_has_headers }}"
driver_build_packages: >-
  {{ ['dkms', 'kmod'] + (['mokutil', 'openssl'] if 'secure_boot' in preflight_found else [])
  + ([] if driver_is_custom_kernel else driver_kernel | gpurig_kernel_packages(driver_has_headers, preflight_system)) }}
driver_may_reboot: "{{ gpurig_reboot | default(false) | bool }}"
