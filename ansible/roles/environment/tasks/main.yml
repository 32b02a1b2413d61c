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
    - name: Set the variables for shells, SSH, cron and systemd
      gpurig_settings:
        installed: "{{ packages_plan.installed }}"
        files:
          /etc/profile.d/gpurig.sh: "{{ preflight_settings.login_script }}"
          /etc/default/gpurig: "{{ environment_pam | gpurig_systemd_lines(preflight_settings) }}"
          /etc/ld.so.conf.d/gpurig.conf: "/usr/local/cuda/lib64\n"
        blocks:
          /etc/environment: "{{ environment_variables | gpurig_pam_lines }}"
        # bash reads this file even under an sshd without PAM. The block goes first, because the
        # file returns early in a shell that is not interactive.
        opening_blocks:
          /etc/bash.bashrc: "[ ! -r /etc/profile.d/gpurig.sh ] || . /etc/profile.d/gpurig.sh\n"

    - name: Set the PATH in the user's crontab
      gpurig_crontab:
        user: "{{ preflight_found.user[0] }}"
        folders: "{{ preflight_settings.search_paths.PATH }}"
        path: "{{ environment_variables.PATH }}"
      when: "'crontab' in preflight_found.program | default([]) or packages_missing != []"

- name: Write the module gpurig/{{ preflight_host.prefix | basename }}
  gpurig_modulefile:
    prefix: "{{ preflight_host.prefix }}"
    folder: "{{ environment_modules_folder }}"
    text: "{{ preflight_settings | gpurig_modulefile_lines }}"
  become: "{{ preflight_host.become }}"
  when: not preflight_host.shared

- name: Bring the list of apt packages up to date
  when: preflight_has_root and (preflight_found.recorded | default([]) != preflight_apt or packages_missing != [])
  become: "{{ preflight_become }}"
  block:
    - name: Record the apt packages, and remove those that were dropped
      ansible.builtin.raw: "{{ plugins_drop_packages }} {{ ([plugins_owner] + preflight_apt) | map('quote') | join(' ') }}"
      changed_when: true

    - name: Record the apt packages
      gpurig_report:
        findings: []
        changed: true
      when: ansible_check_mode
