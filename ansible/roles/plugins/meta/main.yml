# This role has no tasks, only the modules and filters that the other roles share.
dependencies: []
