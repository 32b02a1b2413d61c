argument_specs:
  main:
    short_description: Stages TVM
    description: It runs after packages, and before environment switches to what was staged.
    options:
      gpurig_layers_url:
        description: An HTTP address from which the host fetches the layers itself.
        type: str
