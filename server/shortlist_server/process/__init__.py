"""The server as a process: its settings, its hold on a folder, its start and its end."""
