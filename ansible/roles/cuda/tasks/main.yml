- name: Stage the CUDA toolkit, cuDNN, NCCL and the compiler
  ansible.builtin.import_role:
    name: packages
    tasks_from: stage
  vars:
    packages_part: cuda
