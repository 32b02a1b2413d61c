# Docker itself stays, since it holds its users' images.
- name: Remove the container toolkit, if gpurig installed it
  when: "'our_toolkit' in preflight_found"
  become: "{{ preflight_become }}"
  block:
    - name: Read daemon.json
      ansible.builtin.import_tasks: settings.yml

    - name: Take the runtime out of daemon.json
      ansible.builtin.copy:
        dest: /etc/docker/daemon.json
        content: "{{ containers_settings | gpurig_without_runtime('nvidia') | to_nice_json }}\n"
        mode: u+rw
      when: "'nvidia' in containers_settings.runtimes | default({})"

    - name: Remove the toolkit's packages
      ansible.builtin.raw: "{{ plugins_drop_packages }} +containers"
      changed_when: true

    - name: Remove NVIDIA's repository
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop:
        - /etc/apt/sources.list.d/gpurig-nvidia-container.list
        - /usr/share/keyrings/gpurig-nvidia-container.asc
