argument_specs:
  main:
    short_description: Installs the apt packages, and stages Python and the spec's other packages
    description: It also finds which layers the host lacks, for the roles cuda, pytorch and tvm.
    options:
      gpurig_apt:
        description: The names of the host's own packages.
        type: list
        elements: str
        required: true
      gpurig_layers_url:
        description: An HTTP address from which the host fetches the layers itself.
        type: str
