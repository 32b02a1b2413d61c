- name: Stage TVM
  ansible.builtin.import_role:
    name: packages
    tasks_from: stage
  vars:
    packages_part: tvm
