- name: Read Docker's settings
  ansible.builtin.command: sh -c '[ ! -e /etc/docker/daemon.json ] || cat /etc/docker/daemon.json'
  check_mode: false
  changed_when: false
  register: containers_file

- name: Understand them
  ansible.builtin.set_fact:
    containers_settings: "{{ containers_file.stdout | trim | default('{}', true) | from_json | combine({}) }}"
  ignore_errors: true
  register: containers_parsed

- name: Stop if they are not JSON
  gpurig_report:
    findings:
      - code: bad-daemon-json
        severity: error
        problem: /etc/docker/daemon.json is not a JSON object, so nothing can be merged into it.
        remedy: Mend that file.
  when: containers_parsed is failed
