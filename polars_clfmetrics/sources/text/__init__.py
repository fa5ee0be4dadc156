"""CSV and JSON, as people really save them, and Arrow IPC files."""
