"""One directory for each task. They are found through `task.get_task`, and imported by nobody."""
