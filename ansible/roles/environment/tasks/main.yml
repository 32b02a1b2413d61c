- name: Switch to the new environment
  gpurig_layers:
    step: switch
    prefix: "{{ preflight_host.prefix }}"
  become: "{{ preflight_host.become }}"
  when: not packages_plan.current

- name: Give every shell the variables
  when: preflight_host.shared
  become: "{{ preflight_become }}"
  block:
    - name: Set the variables for shells, SSH and cron
      gpurig_settings:
        files:
          /etc/profile.d/gpurig.sh: "{{ preflight_environment.login_script }}"
          /etc/ld.so.conf.d/gpurig.conf: "/usr/local/cuda/lib64\n"
        blocks:
          /etc/environment: "{{ environment_variables | gpurig_pam_lines }}"
        # bash reads this file even under an sshd without PAM. The block goes first, because the
        # file returns early in a shell that is not interactive.
        opening_blocks:
          /etc/bash.bashrc: "[ ! -r /etc/profile.d/gpurig.sh ] || . /etc/profile.d/gpurig.sh\n"

    # Debian's cron takes every variable from PAM except PATH.
    - name: Set the PATH in the user's crontab
      ansible.builtin.cron:
        user: "{{ preflight_found.user[0] }}"
        env: true
        name: PATH
        job: "{{ environment_crontab_path }}"
      vars:
        environment_crontab_path: >-
          {{ (preflight_environment.search_paths.PATH
          + (preflight_found.cron_path | default([environment_variables.PATH]))[0].split(':')) | unique | join(':') }}
      when: "'crontab' in preflight_found.program | default([]) or ('cron' in gpurig_apt and not ansible_check_mode)"

- name: Bring the list of apt packages up to date
  when: preflight_has_root and preflight_found.recorded | default([]) != gpurig_apt
  become: "{{ preflight_become }}"
  block:
    - name: Record the apt packages, and remove those that were dropped
      ansible.builtin.raw: >-
        sh -c {{ lookup('file', 'drop_packages.sh') | quote }}
        {{ ([packages_record] + gpurig_apt) | map('quote') | join(' ') }}
      changed_when: true

    - name: Record the apt packages
      gpurig_report:
        findings: []
        changed: true
      when: ansible_check_mode
