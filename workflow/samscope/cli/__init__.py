"""The `samscope` command."""
