"""Where evaluations run: in this process, in workers or on an executor."""
