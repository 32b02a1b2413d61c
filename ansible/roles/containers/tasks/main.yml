- name: Set up Docker for the GPUs
  ansible.builtin.include_tasks:
    file: docker.yml
    apply:
      become: "{{ preflight_become }}"
