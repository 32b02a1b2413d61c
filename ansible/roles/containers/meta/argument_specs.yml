argument_specs:
  main:
    short_description: Installs Docker and NVIDIA's container toolkit
    options:
      containers_repository:
        description: The address of the toolkit's apt repositories.
        type: str
