# What rollback.yml and remove.yml need. They work from what the host has, so no spec is judged.
- name: Look at the host
  ansible.builtin.import_tasks: survey.yml

- name: Judge the host
  ansible.builtin.set_fact:
    preflight_host: "{{ preflight_found | gpurig_judge_access(preflight_has_root, preflight_reasons) }}"
    preflight_python: >-
      {{ '/usr/bin/python3' if 'python' in preflight_found else preflight_own_python ~ '/opt/gpurig/bin/python' }}
  vars:
    preflight_reasons:
      remove the driver: "{{ gpurig_remove_driver | default(false) | bool }}"
      remove apt packages: "{{ gpurig_remove_packages | default(false) | bool }}"

- name: Stop if sudo is lacking
  gpurig_report:
    findings: "{{ preflight_host.findings }}"
  when: preflight_host.findings != []
