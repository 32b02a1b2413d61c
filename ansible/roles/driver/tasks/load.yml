- name: Describe what each boot does for the GPUs
  ansible.builtin.template:
    src: gpurig-gpus.service.j2
    dest: /etc/systemd/system/gpurig-gpus.service
    mode: "0644"

- name: Enable that and the driver's own services
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    enabled: true
    daemon_reload: true
  loop: "{{ ['gpurig-gpus'] + (['nvidia-fabricmanager'] if 'nvswitch' in preflight_found else []) }}"
  when: "'systemd' in preflight_found"

- name: Load the driver
  ansible.builtin.script: load.sh
  register: driver_load
  changed_when: "'loaded' in driver_load.stdout_lines"
  when: "'container' not in preflight_found"

- name: Reboot into the driver
  when: "'container' not in preflight_found and 'reboot' in driver_load.stdout_lines and gpurig_reboot | default(false) | bool"
  block:
    - name: Reboot
      ansible.builtin.reboot:
        reboot_timeout: 1200

    - name: Check that the driver works
      ansible.builtin.command: nvidia-smi --list-gpus
      changed_when: false

- name: Say that the driver is not loaded yet
  gpurig_report:
    findings:
      - code: reboot-needed
        severity: warning
        problem: Driver {{ preflight_driver.offer.branch }} is installed, but not loaded.
        remedy: >-
          {{ 'A container cannot load a kernel module.' if 'container' in preflight_found
          else 'Reboot the host, or run this again with --reboot.' }}
  when: "'container' in preflight_found or ('reboot' in driver_load.stdout_lines and not gpurig_reboot | default(false) | bool)"
