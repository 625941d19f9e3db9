"""`--fix`, `--diff` and the code actions: turn cures into edits, verify them, and write them back."""
