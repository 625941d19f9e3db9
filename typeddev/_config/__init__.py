"""What the command, the editor and the plugin share: the settings, and what hides a finding."""
