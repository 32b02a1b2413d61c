argument_specs:
  main:
    short_description: Switches to the staged environment, and gives every shell its variables
    description: With a prefix of its own, an environment has bin/activate instead.
    options:
      gpurig_apt:
        description: The apt packages to keep. Others that gpurig added are removed.
        type: list
        elements: str
        required: true
