- name: Remove the apt packages that gpurig added and nothing else needs
  ansible.builtin.raw: >-
    sh -c {{ lookup('file', 'remove.sh') | quote }} {{ plugins_drop_packages | quote }} {{ plugins_owner | quote }}
  become: "{{ preflight_become }}"
  register: packages_dropped
  changed_when: "'dropped' in packages_dropped.stdout_lines"

- name: Remove the apt packages
  gpurig_report:
    findings: []
    changed: true
  when: ansible_check_mode and 'recorded' in preflight_found
