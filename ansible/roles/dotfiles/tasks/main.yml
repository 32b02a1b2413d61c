- name: Install the dotfiles
  gpurig_dotfiles:
    archive: "{{ preflight_settings.dotfiles }}"
    prefix: "{{ preflight_host.prefix }}"
  become: false
  when: preflight_settings.dotfiles != ''

- name: Set up the spec's user
  when: preflight_settings.user not in ['', preflight_found.user[0]] and preflight_has_root
  become: "{{ preflight_become }}"
  block:
    - name: Make the account {{ preflight_settings.user }}
      ansible.builtin.command:
        argv:
          - sh
          - -c
          - "{{ lookup('file', 'add_account.sh') }}"
          - "{{ plugins_owner }}"
          - "{{ preflight_settings.user }}"
          - "{{ ansible_check_mode | ternary('check', 'add') }}"
        expand_argument_vars: false
      check_mode: false
      register: dotfiles_account
      changed_when: dotfiles_account.stdout == 'new'

    - name: Install its dotfiles
      gpurig_dotfiles:
        archive: "{{ preflight_settings.dotfiles }}"
        user: "{{ preflight_settings.user }}"
        prefix: "{{ preflight_host.prefix }}"
      when: preflight_settings.dotfiles != '' and not (ansible_check_mode and dotfiles_account is changed)

    - name: Set the PATH in its crontab
      gpurig_crontab:
        user: "{{ preflight_settings.user }}"
        folders: "{{ preflight_settings.search_paths.PATH }}"
        path: "{{ environment_variables.PATH }}"
      when: preflight_host.shared
