# What differs between the supported systems. `flavour` is a pattern that finds the kernel's flavour
# in its release name. `drivers` comes from gpurig/compat/data/drivers.toml, which doctor reads too.
preflight_systems:
  debian-11:
    origin: Debian
    components: [contrib, non-free]
    flavour: &debian_flavour '.*?-((?:cloud-|rt-)?amd64)'
    usual_flavour: cloud-amd64
    drivers: "{{ 'debian-11' | gpurig_driver_offers }}"
  debian-12:
    origin: Debian
    components: [contrib, non-free, non-free-firmware]
    flavour: *debian_flavour
    usual_flavour: cloud-amd64
    drivers: "{{ 'debian-12' | gpurig_driver_offers }}"
  debian-13:
    origin: Debian
    components: [contrib, non-free, non-free-firmware]
    flavour: *debian_flavour
    usual_flavour: cloud-amd64
    drivers: "{{ 'debian-13' | gpurig_driver_offers }}"
  ubuntu-22.04:
    origin: Ubuntu
    components: [restricted, multiverse]
    flavour: &ubuntu_flavour '[\d.]+-\d+-([a-z][a-z-]*)'
    usual_flavour: generic
    drivers: "{{ 'ubuntu-22.04' | gpurig_driver_offers }}"
  ubuntu-24.04:
    origin: Ubuntu
    components: [restricted, multiverse]
    flavour: *ubuntu_flavour
    usual_flavour: generic
    drivers: "{{ 'ubuntu-24.04' | gpurig_driver_offers }}"

preflight_found: "{{ preflight_survey.found }}"
preflight_system: "{{ preflight_systems[preflight_found.system[0]] | default({'drivers': []}) }}"
preflight_environment: "{{ gpurig_environments[preflight_found.prefix[0]] }}"
preflight_has_root: "{{ 'root' in preflight_found or preflight_sudo is success }}"
preflight_become: "{{ preflight_found.uid[0] != '0' }}"
preflight_own_python: "{{ preflight_host.prefix | dirname }}/.{{ preflight_host.prefix | basename }}.provision/python"
