"""`--fix`, `--diff` and the code actions: turn fixes into edits, verify them, and write them back."""
