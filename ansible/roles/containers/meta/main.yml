dependencies: [plugins]
