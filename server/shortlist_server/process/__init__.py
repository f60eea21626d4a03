"""The server as a process: its hold on a folder, its log, its start and its end.

It exports nothing, so that `__main__` can take the folder's lock before `serving` loads torch.
"""
