- name: Stage PyTorch and its own libraries
  ansible.builtin.import_role:
    name: packages
    tasks_from: stage
  vars:
    packages_part: pytorch
