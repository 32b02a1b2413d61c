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

- name: Note that gpurig adds NVIDIA's repository
  ansible.builtin.raw: >-
    {{ plugins_note_packages }} +driver cuda-keyring {{ preflight_driver.offer.pinning or '' }}
  changed_when: false
  when: preflight_driver.offer.repository is not none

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

# A kernel is never noted, since the host may come to boot from it.
- name: Note which packages gpurig adds
  ansible.builtin.raw: >-
    {{ plugins_note_packages }} +driver
    {{ (driver_build_packages | reject('match', 'linux-image') + preflight_driver.offer.packages) | map('quote') | join(' ') }}
  changed_when: false

# If apt no longer has the running kernel's headers, this also installs the current kernel.
- name: Install the kernel's headers and DKMS
  ansible.builtin.apt:
    name: "{{ driver_build_packages }}"
    install_recommends: false
    lock_timeout: 600

- name: Have DKMS sign its modules, as it does by itself after Debian 11
  ansible.builtin.script: sign_modules.sh
  args:
    creates: /etc/dkms/gpurig-sign
  when: "'secure_boot' in preflight_found and preflight_found.system[0] == 'debian-11'"

# Otherwise Debian's packages refuse to install beside a card that their branch has dropped.
- name: Let the driver pass over the cards that the spec does not use
  ansible.builtin.debconf:
    name: nvidia-legacy-check
    question: nvidia-driver/check-for-unsupported-gpu
    vtype: boolean
    value: "false"
  when: preflight_driver.unused != [] and preflight_system.origin == 'Debian'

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
