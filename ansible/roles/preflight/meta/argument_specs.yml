argument_specs:
  main:
    short_description: Stops, before anything is changed, if the spec cannot run on the host
    description: Then gives the host a Python if it has none. Every other role needs this one first.
    options:
      gpurig_format:
        description: The format of the variables file.
        type: int
        required: true
        choices: [1]
      gpurig_prefix:
        description: Where the environment goes. It can start with ~/.
        type: str
        required: true
      gpurig_environments:
        description: The layers and variables, by the full prefix that they were built for.
        type: dict
        required: true
      gpurig_folder:
        description: The folder on the controller that holds the layers and the other files.
        type: str
        required: true
      gpurig_cards:
        description: The file that says on which cards the spec runs.
        type: str
        required: true
      gpurig_glibc:
        description: The oldest glibc that the lock's packages accept.
        type: str
        required: true
      gpurig_gpu:
        description: A card, as `gpurig check` names it, in place of those that are detected.
        type: str
      gpurig_driver:
        description: Whether a driver is installed where no suitable one works.
        type: bool
      preflight_key_enrolled:
        description: Says that Secure Boot accepts the modules that DKMS signs, so that a loaded driver may be replaced.
        type: bool
        default: false
