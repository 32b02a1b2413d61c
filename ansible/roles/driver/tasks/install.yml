- name: Read apt's indexes
  ansible.builtin.apt: &driver_update
    update_cache: true
    lock_timeout: 600
  changed_when: false

- name: Enable the components that hold the driver
  gpurig_components:
    origin: "{{ preflight_system.origin }}"
    components: "{{ preflight_system.components }}"
  register: driver_components

- name: Add NVIDIA's repository
  ansible.builtin.apt:
    deb: "{{ driver_repositories }}/{{ preflight_driver.offer.repository }}/x86_64/cuda-keyring_1.1-1_all.deb"
    lock_timeout: 600
  register: driver_keyring
  when: preflight_driver.offer.repository is not none

- name: Read the new indexes  # noqa: no-handler
  ansible.builtin.apt: *driver_update
  changed_when: false
  when: driver_components is changed or driver_keyring is changed

- name: Keep NVIDIA's repository to one branch
  ansible.builtin.apt:
    name: "{{ preflight_driver.offer.pinning }}"
    lock_timeout: 600
  when: preflight_driver.offer.pinning is not none

- name: Ask apt what it would install  # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: "{{ ['apt-get', '--simulate', '--no-install-recommends', '--ignore-hold', 'install'] + preflight_driver.offer.packages }}"
  changed_when: false
  register: driver_simulation

- name: Stop if that is a branch without the card
  gpurig_report:
    findings: "{{ driver_simulation.stdout | gpurig_judge_simulation(preflight_driver) }}"

- name: Look for the kernel's headers
  ansible.builtin.command:
    argv: [apt-cache, policy, "linux-headers-{{ driver_kernel }}"]
  environment:
    LC_ALL: C
  changed_when: false
  register: driver_headers

# If apt no longer has the running kernel's headers, this also installs the current kernel.
- name: Install the kernel's headers and DKMS
  ansible.builtin.apt:
    name: "{{ ['dkms', 'kmod'] + ([] if driver_is_custom_kernel else driver_kernel_packages) }}"
    install_recommends: false
    lock_timeout: 600
  vars:
    driver_has_headers: "{{ driver_headers.stdout is search('Candidate: \\d') }}"
    driver_is_custom_kernel: "{{ 'headers' in preflight_found and not driver_has_headers }}"
    driver_kernel_packages: "{{ driver_kernel | gpurig_kernel_packages(driver_has_headers, preflight_system) }}"

- name: Block nouveau
  ansible.builtin.copy:
    dest: /etc/modprobe.d/gpurig-nouveau.conf
    content: |
      # Written by gpurig. nouveau would take the card before NVIDIA's driver.
      blacklist nouveau
      options nouveau modeset=0
    mode: "0644"

- name: Remove the drivers of other branches
  ansible.builtin.apt:
    name: "{{ preflight_driver.stale }}"
    state: absent
    purge: true
    allow_change_held_packages: true
    lock_timeout: 600
  when: preflight_driver.stale != []

- name: Install driver {{ preflight_driver.offer.branch }}
  ansible.builtin.apt:
    name: "{{ preflight_driver.offer.packages }}"
    install_recommends: false
    allow_change_held_packages: true
    lock_timeout: 600

- name: Keep the card against upgrades
  when: preflight_driver.last is not none
  block:
    - name: List the installed packages
      ansible.builtin.command:
        argv: [dpkg-query, --show, --showformat, "${Package} ${Version}\\n", "*nvidia*", "*cuda*"]
        expand_argument_vars: false
      changed_when: false
      register: driver_installed

    - name: Hold the driver's packages
      ansible.builtin.command:
        argv: "{{ ['apt-mark', 'hold'] + driver_installed.stdout_lines | gpurig_driver_packages | map('split') | map('first') }}"
      environment:
        LC_ALL: C
      register: driver_held
      changed_when: "' set on hold' in driver_held.stdout | replace('already set on hold', '')"
