"""The `halluc` command. Each subcommand imports its work only when called, so that all start at once."""
