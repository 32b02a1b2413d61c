# Needs only the prefix: -e gpurig_prefix=/opt/gpurig. With gpurig_remove_packages it also removes
# the apt packages that gpurig added, and with gpurig_remove_driver the driver and Docker's runtime.
- name: Remove an environment from hosts
  hosts: all
  gather_facts: false
  strategy: free
  vars:
    ansible_python_interpreter: "{{ preflight_python | default('/usr/bin/python3') }}"
    ansible_pipelining: true
  tasks:
    - name: Look at the host
      ansible.builtin.import_role:
        name: preflight
        tasks_from: installed

    - name: Remove the dotfiles
      ansible.builtin.import_role:
        name: dotfiles
        tasks_from: remove
      when: preflight_can_run_modules

    - name: Remove the environment
      ansible.builtin.import_role:
        name: environment
        tasks_from: remove
      when: preflight_can_run_modules

    - name: Remove NVIDIA's runtime from Docker
      ansible.builtin.import_role:
        name: containers
        tasks_from: remove
      when: preflight_can_run_modules and gpurig_remove_driver | default(false) | bool

    - name: Remove the driver
      ansible.builtin.import_role:
        name: driver
        tasks_from: remove
      when: "'our_driver' in preflight_found and gpurig_remove_driver | default(false) | bool"

    - name: Remove the apt packages
      ansible.builtin.import_role:
        name: packages
        tasks_from: remove
      when: gpurig_remove_packages | default(false) | bool
