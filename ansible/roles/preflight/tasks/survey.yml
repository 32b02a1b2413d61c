- name: Survey the host
  gpurig_survey:
    script: survey.sh
    arguments: "{{ [gpurig_prefix] + preflight_apt }}"
  register: preflight_survey

- name: Try sudo with a password
  ansible.builtin.raw: "true"
  become: true
  check_mode: false
  changed_when: false
  ignore_errors: true
  register: preflight_sudo
  when: "'root' not in preflight_found"
