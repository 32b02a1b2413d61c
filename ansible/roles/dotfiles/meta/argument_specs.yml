argument_specs:
  main:
    short_description: Installs the dotfiles, and keeps the user's own beside them
    options:
      gpurig_dotfiles:
        description: The file in gpurig_folder that holds them. Empty, none are installed.
        type: str
        required: true
      gpurig_user:
        description: A further account to make, which gets them too.
        type: str
