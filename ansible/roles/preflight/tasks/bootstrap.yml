- name: Only look at a host that has no Python
  when: ansible_check_mode and 'python' not in preflight_found
  block:
    - name: Install Python and the whole environment
      gpurig_report:
        findings: []
        changed: true

    - name: Leave it, since no module can run there
      ansible.builtin.meta: end_host

- name: Finish what dpkg was doing, and install Python with the apt packages
  ansible.builtin.raw: "sh -c {{ preflight_commands | join('; ') | quote }}"
  vars:
    preflight_packages: "{{ preflight_found.missing | default([]) | map('quote') | join(' ') }}"
    preflight_commands:
      - "{{ plugins_note_packages }} +ansible python3 python3-apt"
      - "{{ plugins_note_packages }} {{ plugins_owner | quote }} {{ preflight_packages }}"
      - "sh -c {{ lookup('file', 'bootstrap.sh') | quote }} sh {{ preflight_packages }}"
  register: preflight_bootstrap
  become: "{{ preflight_become }}"
  changed_when: true
  when: preflight_has_root

- name: Use the spec's Python, since none can be installed
  when: not preflight_has_root
  block:
    - name: Send the spec's Python
      gpurig_python:
        archive: "{{ gpurig_folder }}/{{ preflight_environment.python }}"
        folder: "{{ preflight_own_python }}"

    - name: Run the modules with it
      ansible.builtin.set_fact:
        preflight_python: "{{ preflight_own_python }}/opt/gpurig/bin/python"
