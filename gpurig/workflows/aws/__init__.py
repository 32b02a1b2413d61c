"""What the `aws-` commands do with `cloud`, `host` and `verify`."""
