- name: Only look at a host that has no Python
  when: ansible_check_mode and 'python' not in preflight_found
  block:
    - name: Install Python and the whole environment
      gpurig_report:
        findings: []
        changed: true

    - name: Leave it, since no module can run there
      ansible.builtin.meta: end_host

- name: Finish what dpkg was doing, and install Python
  ansible.builtin.raw: >-
    sh -c {{ (plugins_note_packages ~ ' +ansible python3 python3-apt; ' ~ lookup('file', 'bootstrap.sh')) | quote }}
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
