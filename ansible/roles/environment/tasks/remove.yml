- name: Take the variables away from every shell
  when: preflight_host.shared
  become: "{{ preflight_become }}"
  block:
    - name: Remove the variables for shells, SSH, cron and systemd
      gpurig_settings:
        files:
          /etc/profile.d/gpurig.sh: ""
          /etc/default/gpurig: ""
          /etc/ld.so.conf.d/gpurig.conf: ""
        blocks:
          /etc/environment: ""
        opening_blocks:
          /etc/bash.bashrc: ""

    - name: Remove the PATH from the user's crontab
      gpurig_crontab:
        user: "{{ preflight_found.user[0] }}"

- name: Remove the module
  gpurig_modulefile:
    prefix: "{{ preflight_host.prefix }}"
    folder: "{{ environment_modules_folder }}"
  become: "{{ preflight_host.become }}"
  when: not preflight_host.shared

- name: Remove the environment
  gpurig_layers:
    step: uninstall
    prefix: "{{ preflight_host.prefix }}"
  become: "{{ preflight_host.become }}"

- name: Remove the Python that ran these tasks
  ansible.builtin.raw: "rm -rf {{ preflight_own_python | quote }}; rmdir {{ preflight_state | quote }} || true"
  changed_when: true
  when: "'own_python' in preflight_found"
