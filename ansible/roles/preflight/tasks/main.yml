- name: Look at the host
  ansible.builtin.import_tasks: survey.yml

- name: Judge the host
  ansible.builtin.set_fact:
    preflight_driver: "{{ preflight_gpus }}"
    preflight_host: "{{ preflight_found | gpurig_judge_system(preflight_system_options) }}"
  vars:
    preflight_gpus: >-
      {{ preflight_found | gpurig_judge_gpus(lookup('file', gpurig_folder ~ '/' ~ gpurig_cards), preflight_gpu_options) }}
    preflight_gpu_options:
      gpu: "{{ gpurig_gpu | default('') }}"
      driver: "{{ gpurig_driver | default(true) | bool and preflight_found.system[0] in preflight_systems }}"
      offers: "{{ preflight_system.drivers }}"
      secure_boot: "{{ preflight_key_enrolled | bool }}"
    preflight_system_options:
      systems: "{{ preflight_systems | list }}"
      glibc: "{{ gpurig_glibc }}"
      environments: "{{ gpurig_environments }}"
      root: "{{ preflight_has_root }}"
      driver: "{{ preflight_gpus.offer is not none }}"
      containers: "{{ gpurig_containers | default(false) | bool }}"

- name: Stop if the spec cannot run here
  gpurig_report:
    findings: "{{ preflight_host.findings + preflight_driver.findings }}"
  when: preflight_host.findings + preflight_driver.findings != []

- name: Make the host ready for Ansible
  ansible.builtin.include_tasks: bootstrap.yml
  when: "'python' not in preflight_found or ('dpkg_interrupted' in preflight_found and preflight_has_root)"
