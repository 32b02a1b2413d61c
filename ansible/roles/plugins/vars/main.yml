# Commands for the `raw` module, which needs no Python. Their arguments follow them.
plugins_note_packages: "sh -c {{ lookup('file', role_path ~ '/../plugins/files/note_packages.sh') | quote }}"
plugins_drop_packages: "sh -c {{ lookup('file', role_path ~ '/../plugins/files/drop_packages.sh') | quote }}"
# The name under which the host records what this environment uses.
plugins_owner: "{{ preflight_host.prefix | replace('/', '-') }}"
