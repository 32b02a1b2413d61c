# `gpurig provision` runs this first for a prefix that starts with ~, to build the layers for it.
- name: Find each host's home folder
  hosts: all
  gather_facts: false
  roles: [plugins]
  tasks:
    - name: Survey the host
      gpurig_survey:
        script: "{{ playbook_dir }}/roles/preflight/files/survey.sh"
        arguments: ["{{ gpurig_prefix }}"]
