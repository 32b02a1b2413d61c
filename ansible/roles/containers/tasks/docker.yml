- name: Read daemon.json
  ansible.builtin.import_tasks: settings.yml

- name: Add the container toolkit's repository
  when: "'nvidia-container-toolkit' in containers_packages and not ansible_check_mode"
  block:
    - name: Fetch NVIDIA's key
      ansible.builtin.get_url:
        url: "{{ containers_repository }}/gpgkey"
        dest: /usr/share/keyrings/gpurig-nvidia-container.asc
        mode: "0644"

    - name: List NVIDIA's repository
      ansible.builtin.copy:
        dest: /etc/apt/sources.list.d/gpurig-nvidia-container.list
        content: >
          deb [signed-by=/usr/share/keyrings/gpurig-nvidia-container.asc]
          {{ containers_repository }}/stable/deb/amd64 /
        mode: "0644"

- name: Note that gpurig adds the container toolkit
  ansible.builtin.raw: "{{ plugins_note_packages }} +containers nvidia-container-toolkit"
  changed_when: false
  when: "'nvidia-container-toolkit' in containers_packages"

- name: Install {{ containers_packages | join(', ') }}
  ansible.builtin.apt:
    name: "{{ containers_packages }}"
    update_cache: true
    install_recommends: false
    lock_timeout: 600
  when: containers_packages != [] and not ansible_check_mode

- name: Add NVIDIA's runtime to Docker's settings
  when: "'nvidia' not in containers_settings.runtimes | default({})"
  block:
    # This marker stays until Docker has restarted, so that the next run finishes a killed one.
    - name: Note that Docker must restart
      ansible.builtin.copy:
        dest: /run/gpurig-restart-docker
        content: ""
        mode: "0644"

    - name: Make the folder of Docker's settings
      ansible.builtin.file:
        path: /etc/docker
        state: directory
        mode: u+rwx

    - name: Merge the runtime into daemon.json
      ansible.builtin.copy:
        dest: /etc/docker/daemon.json
        content: "{{ containers_settings | combine(containers_runtime, recursive=true) | to_nice_json }}\n"
        backup: true
        mode: u+rw

- name: Restart Docker, unless that would stop containers
  ansible.builtin.command:
    argv: [sh, -c, "{{ lookup('file', 'restart.sh') }}"]
    removes: /run/gpurig-restart-docker
    expand_argument_vars: false
  register: containers_restart
  changed_when: containers_restart.stdout | default('') == 'restarted'

- name: Say that Docker must restart
  gpurig_report:
    findings:
      - code: restart-needed
        severity: warning
        problem: Docker is running containers, so it was not restarted and has no GPUs yet.
        remedy: Run `sudo systemctl restart docker` when they can stop.
  when: containers_restart.stdout | default('') == 'busy'
