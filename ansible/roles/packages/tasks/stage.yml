- name: Unpack {{ packages_layers | map(attribute='name') | join(', ') }}
  gpurig_layers:
    step: unpack
    prefix: "{{ preflight_host.prefix }}"
    layers: "{{ packages_layers }}"
    lacking: "{{ packages_lacking }}"
    roles: "{{ packages_roles }}"
    folder: "{{ gpurig_folder }}"
    url: "{{ gpurig_layers_url | default('') }}"
    incoming: "{{ packages_plan.incoming | default('') }}"
  become: "{{ preflight_host.become }}"
  vars:
    packages_layers: "{{ packages_lacking | selectattr('role', '==', packages_part) }}"
  when: packages_layers != []
