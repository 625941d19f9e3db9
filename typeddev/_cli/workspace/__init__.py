"""What every subcommand works on: the project's files, their reports and the cache."""
