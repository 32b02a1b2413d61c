argument_specs:
  main:
    short_description: Switches to the staged environment, and gives every shell its variables
    description: With a prefix of its own, an environment has bin/activate and a module instead.
    options:
      gpurig_apt:
        description: The apt packages to keep. Others that gpurig added are removed.
        type: list
        elements: str
        required: true
      environment_modules_folder:
        description: The folder of MODULEPATH in which an environment with a prefix gets gpurig/NAME.
        type: str
