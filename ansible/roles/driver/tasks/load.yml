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

- name: Make sure that each kernel has the module, and starts without nouveau
  ansible.builtin.script: repair.sh
  register: driver_repair
  changed_when: "'repaired' in driver_repair.stdout_lines"

- name: Load the driver
  ansible.builtin.script: load.sh
  register: driver_load
  changed_when: "'loaded' in driver_load.stdout_lines"
  when: "'container' not in preflight_found"

# DKMS makes its key during its first build, so there is none to enrol any earlier.
- name: Stop until the module's key is enrolled
  gpurig_report:
    findings:
      - code: secure-boot
        severity: error
        problem: Driver {{ preflight_driver.offer.branch }} is built, but the kernel does not trust its key.
        remedy: >-
          Run `sudo mokutil --import {{ driver_load.stdout_lines[-1] }}`, reboot, enrol the key
          at the console, and run this again.
  when: "'rejected' in driver_load.stdout_lines | default([])"

- name: Reboot into the driver
  when: "'reboot' in driver_load.stdout_lines | default([]) and driver_may_reboot"
  block:
    - name: Reboot
      ansible.builtin.reboot:
        reboot_timeout: 1200

    - name: Check that the driver works
      ansible.builtin.shell: nvidia-smi --list-gpus 2>&1 || { modprobe nvidia 2>&1; false; }
      register: driver_check
      changed_when: false
      failed_when: false

    - name: Stop if it does not
      gpurig_report:
        findings:
          - code: driver-not-loaded
            severity: error
            problem: "Driver {{ preflight_driver.offer.branch }} does not work after the reboot: {{ driver_check.stdout | trim }}"
            remedy: "`gpurig doctor --host` names the cause."
      when: driver_check.rc != 0

- name: Say that the driver is not loaded yet
  gpurig_report:
    findings:
      - code: reboot-needed
        severity: warning
        problem: Driver {{ preflight_driver.offer.branch }} is installed, but not loaded.
        remedy: >-
          {{ 'A container cannot load a kernel module.' if 'container' in preflight_found
          else 'Reboot the host, or run this again with --reboot.' }}
  when: "'container' in preflight_found or ('reboot' in driver_load.stdout_lines and not driver_may_reboot)"
