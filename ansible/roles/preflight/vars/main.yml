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
preflight_state: "{{ preflight_found.prefix[0] | dirname }}/.{{ preflight_found.prefix[0] | basename }}.provision"
preflight_own_python: "{{ preflight_state }}/python"
preflight_can_run_modules: "{{ 'python' in preflight_found or 'own_python' in preflight_found }}"

# What the roles need to know of the environment besides its files. The host keeps a copy, and
# rollback.yml replaces these two with the previous environment's.
preflight_apt: "{{ gpurig_apt | default([]) }}"
preflight_settings:
  variables: "{{ preflight_environment.variables }}"
  search_paths: "{{ preflight_environment.search_paths }}"
  login_script: "{{ preflight_environment.login_script }}"
  apt: "{{ preflight_apt }}"
  user: "{{ gpurig_user | default('') }}"
  dotfiles: "{{ lookup('file', gpurig_folder ~ '/' ~ gpurig_dotfiles) if gpurig_dotfiles else '' }}"
