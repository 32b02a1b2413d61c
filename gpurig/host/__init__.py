"""Prepares what hosts get, and runs the Ansible playbook that installs it."""
