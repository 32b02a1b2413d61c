driver_repositories: https://developer.download.nvidia.com/compute/cuda/repos
driver_kernel: "{{ preflight_found.kernel[0] }}"
driver_on_p2: "{{ 'ec2' in preflight_found and preflight_driver.cards == ['k80'] }}"
