- name: Remove the driver
  become: "{{ preflight_become }}"
  block:
    - name: Remove the driver's packages and settings
      ansible.builtin.raw: >-
        sh -c {{ lookup('file', 'remove.sh') | quote }} {{ plugins_drop_packages | quote }}
        {{ preflight_found.package | default([]) | gpurig_driver_packages | map('split') | map('first') | map('quote') | join(' ') }}
      changed_when: true

    - name: Put back apt's sources
      gpurig_components:
        origin: "{{ preflight_system.origin }}"
        components: "{{ preflight_system.components }}"
        restore: true
      when: not ansible_check_mode

    - name: Remove the driver
      gpurig_report:
        findings: []
        changed: true
      when: ansible_check_mode
