"""The audit's rules. They work on a tree that has been read, and do no I/O on the subject."""
