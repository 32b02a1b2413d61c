- name: Install the dotfiles
  gpurig_dotfiles:
    archive: "{{ dotfiles_archive }}"
  become: false
  when: gpurig_dotfiles != ''

- name: Set up the spec's user
  when: gpurig_user | default('') not in ['', preflight_found.user[0]] and preflight_has_root
  become: "{{ preflight_become }}"
  block:
    - name: Make the account {{ gpurig_user }}
      ansible.builtin.user:
        name: "{{ gpurig_user }}"
      register: dotfiles_account

    - name: Install its dotfiles
      gpurig_dotfiles:
        archive: "{{ dotfiles_archive }}"
        user: "{{ gpurig_user }}"
      when: gpurig_dotfiles != '' and not (ansible_check_mode and dotfiles_account is changed)
