# Needs only the prefix: -e gpurig_prefix=/opt/gpurig. The host has kept everything else.
- name: Return hosts to their previous environment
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

    - name: Stop on a host that gpurig has not provisioned
      gpurig_report:
        findings:
          - code: no-previous-environment
            severity: error
            problem: It has no environment at {{ preflight_host.prefix }}.
            remedy: Give --spec the spec that it was provisioned with.
      when: "'manifest' not in preflight_found"

    - name: Find the previous environment
      gpurig_layers:
        step: recall
        prefix: "{{ preflight_host.prefix }}"
      become: "{{ preflight_host.become }}"
      register: rollback_previous

    - name: Use its settings
      ansible.builtin.set_fact:
        preflight_settings: "{{ rollback_previous.settings }}"
        preflight_apt: "{{ rollback_previous.settings.apt }}"
        packages_previous: true

    - name: Look for its apt packages
      ansible.builtin.import_role:
        name: preflight
        tasks_from: survey

    - name: Stage it
      ansible.builtin.import_role:
        name: packages
        rolespec_validate: false

    - name: Switch to it
      ansible.builtin.import_role:
        name: environment
        rolespec_validate: false

    - name: Install its dotfiles
      ansible.builtin.import_role:
        name: dotfiles
        rolespec_validate: false
