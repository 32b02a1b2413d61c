- name: Put back the earlier dotfiles
  gpurig_dotfiles:
    prefix: "{{ preflight_host.prefix }}"
  become: false

- name: Undo what was done for the spec's user
  when: "'account' in preflight_found and preflight_has_root"
  become: "{{ preflight_become }}"
  block:
    - name: Put back its earlier dotfiles
      gpurig_dotfiles:
        user: "{{ item }}"
        prefix: "{{ preflight_host.prefix }}"
      loop: "{{ preflight_found.present_account | default([]) }}"

    - name: Remove the PATH from its crontab
      gpurig_crontab:
        user: "{{ item }}"
      loop: "{{ preflight_found.present_account | default([]) }}"
      when: preflight_host.shared

    - name: Remove the account, if gpurig made it
      ansible.builtin.command:
        argv: "{{ ['sh', '-c', lookup('file', 'drop_accounts.sh'), plugins_owner] + preflight_found.account }}"
        expand_argument_vars: false
      register: dotfiles_dropped
      changed_when: true

    - name: Say which accounts stay
      gpurig_report:
        findings:
          - code: files-kept
            severity: note
            problem: The account {{ dotfiles_dropped.stdout | replace('kept ', '') | split | join(', ') }} has files or jobs, and so it stays.
            remedy: Remove it with `sudo userdel --remove` if nobody needs it.
      when: dotfiles_dropped.stdout | default('') != ''
