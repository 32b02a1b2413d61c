dotfiles_archive: "{{ lookup('file', gpurig_folder ~ '/' ~ gpurig_dotfiles) }}"
