argument_specs:
  main:
    short_description: Installs the driver that preflight chose
    options:
      gpurig_reboot:
        description: Whether the host may be rebooted, if the driver cannot be loaded otherwise.
        type: bool
      driver_repositories:
        description: The address above NVIDIA's apt repositories.
        type: str
      driver_kernel:
        description: The kernel to build for, by default the running one.
        type: str
      driver_on_p2:
        description: Whether AWS's clocks for p2 are set. By default, for a K80 on EC2.
        type: bool
