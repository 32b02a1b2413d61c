- name: Install driver {{ preflight_driver.offer.branch | default('') }}
  gpurig_report:
    findings: []
    changed: true
  when:
    - ansible_check_mode
    - preflight_driver.offer.packages | difference(preflight_found.package | default([]) | map('split') | map('first')) != []

- name: Install and load the driver
  ansible.builtin.include_tasks:
    file: "{{ item }}"
    apply:
      become: "{{ preflight_become }}"
  loop: [install.yml, load.yml]
  when: not ansible_check_mode
