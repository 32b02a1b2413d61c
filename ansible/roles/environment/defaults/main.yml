environment_modules_folder: >-
  {{ '/etc/environment-modules/modules' if preflight_host.become or not preflight_become else '~/privatemodules' }}
