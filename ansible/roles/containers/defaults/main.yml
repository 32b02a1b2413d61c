containers_repository: https://nvidia.github.io/libnvidia-container
