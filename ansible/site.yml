# Needs the variables that `gpurig provision --write-vars FILE` writes: -e @FILE.
- name: Provision GPU hosts
  hosts: all
  # A host may lack Python, and preflight finds what the roles need.
  gather_facts: false
  # Each host runs at its own pace, so that a slow one does not delay the others.
  strategy: free
  vars:
    # Discovery would find the environment's own Python on the PATH.
    ansible_python_interpreter: "{{ preflight_python | default('/usr/bin/python3') }}"
    ansible_pipelining: true
  roles:
    - role: preflight
    - role: driver
      when: preflight_driver.offer is not none
    - role: packages
    # The biggest layers go first, so that the others are sent while those are unpacked.
    - role: pytorch
    - role: cuda
    - role: tvm
    - role: environment
    - role: dotfiles
    - role: containers
      when: gpurig_containers | default(false) | bool
