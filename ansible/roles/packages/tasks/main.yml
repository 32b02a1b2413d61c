- name: Install apt packages
  when:
    - packages_missing != [] and preflight_has_root
    - "'gpurig-installed-all' not in preflight_bootstrap.stdout | default('')"
  become: "{{ preflight_become }}"
  block:
    - name: Note which apt packages gpurig adds
      ansible.builtin.raw: "{{ plugins_note_packages }} {{ ([plugins_owner] + packages_missing) | map('quote') | join(' ') }}"
      changed_when: false

    - name: Install {{ packages_missing | join(', ') }}
      ansible.builtin.apt:
        name: "{{ packages_missing }}"
        install_recommends: false
        # The bootstrap has just read the indexes.
        update_cache: "{{ 'python' in preflight_found }}"
        lock_timeout: 600
      when: not ansible_check_mode

    # Under --check, the apt module would write apt's indexes, or fail without python3-apt.
    - name: Install the missing {{ packages_missing | join(', ') }}
      gpurig_report:
        findings: []
        changed: true
      when: ansible_check_mode

- name: Find which layers the host lacks
  gpurig_layers:
    step: plan
    prefix: "{{ preflight_host.prefix }}"
    folder: "{{ gpurig_folder | default('') }}"
    previous: "{{ packages_previous }}"
    settings: "{{ preflight_settings }}"
    manifest: >-
      {{ '' if packages_previous or preflight_found.manifest | default([]) == [preflight_environment.id] else preflight_environment.manifest }}
    sender: "{{ preflight_found.uid[0] }}"
  become: "{{ preflight_host.become }}"
  register: packages_plan

- name: Stage Python and the other packages
  ansible.builtin.import_tasks: stage.yml
  vars:
    packages_part: packages
