"""Annotations that are not in LeRobot's language columns: label files, `--language` columns and known forms.

Each has a `Reader`. `discovery` finds the readers as a dataset is opened, and `merging` turns what they say of an
episode into rows, tasks and marks. No later step knows where those came from.
"""
