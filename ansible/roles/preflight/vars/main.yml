# What differs between systems. A driver lists its packages by the kind of kernel module, and under
# `fabric` what NVSwitch needs. One with a `repository` comes from NVIDIA's.
preflight_systems:
  debian-11:
    origin: Debian
    components: [contrib, non-free]
    flavour: &debian_flavour '.*?-((?:cloud-|rt-)?amd64)'
    usual_flavour: cloud-amd64
    drivers:
      - branch: 470
        proprietary: &debian_current
          [nvidia-kernel-dkms, nvidia-smi, libcuda1, libnvidia-cfg1, nvidia-persistenced]
      - branch: 560
        repository: debian11
        proprietary: [cuda-drivers-560]
        fabric: [nvidia-fabricmanager-560]
  debian-12:
    origin: Debian
    components: [contrib, non-free, non-free-firmware]
    flavour: *debian_flavour
    usual_flavour: cloud-amd64
    drivers:
      - branch: 470
        proprietary:
          - nvidia-tesla-470-kernel-dkms
          - nvidia-tesla-470-smi
          - libnvidia-tesla-470-cuda1
          - libnvidia-tesla-470-cfg1
          - nvidia-persistenced
      - branch: 535
        proprietary: *debian_current
      - branch: 580
        repository: debian12
        pinning: nvidia-driver-pinning-580
        proprietary: &nvidia_proprietary [nvidia-driver-cuda, nvidia-kernel-dkms]
        open: &nvidia_open [nvidia-driver-cuda, nvidia-kernel-open-dkms]
        fabric: [nvidia-fabricmanager]
  debian-13:
    origin: Debian
    components: [contrib, non-free, non-free-firmware]
    flavour: *debian_flavour
    usual_flavour: cloud-amd64
    drivers:
      - branch: 550
        proprietary: *debian_current
      - branch: 595
        repository: debian13
        pinning: nvidia-driver-pinning-595
        proprietary: *nvidia_proprietary
        open: *nvidia_open
        fabric: [nvidia-fabricmanager]
  ubuntu-22.04: &ubuntu
    origin: Ubuntu
    components: [restricted, multiverse]
    flavour: '[\d.]+-\d+-([a-z][a-z-]*)'
    usual_flavour: generic
    drivers:
      - branch: 470
        proprietary: [nvidia-headless-470-server, nvidia-utils-470-server]
      - branch: 580
        proprietary: [nvidia-headless-580-server, nvidia-utils-580-server]
        open: [nvidia-headless-580-server-open, nvidia-utils-580-server]
        fabric: [nvidia-fabricmanager-580]
  ubuntu-24.04: *ubuntu

preflight_found: "{{ preflight_survey.found }}"
preflight_system: "{{ preflight_systems[preflight_found.system[0]] | default({'drivers': []}) }}"
preflight_environment: "{{ gpurig_environments[preflight_found.prefix[0]] }}"
preflight_has_root: "{{ 'root' in preflight_found or preflight_sudo is success }}"
preflight_become: "{{ preflight_found.uid[0] != '0' }}"
preflight_own_python: "{{ preflight_host.prefix | dirname }}/.{{ preflight_host.prefix | basename }}.provision/python"
