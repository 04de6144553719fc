# Name the current subtask, or act on it.
blend:
  high_level_subtask:
    weight: 0.30
    messages:
      - {role: user, content: "${task}", stream: high_level}
      - {role: assistant, content: "${subtask}", stream: high_level, target: true, if_present: subtask}
  low_level_execution:
    weight: 0.70
    messages:
      - {role: user, content: "${subtask}", stream: low_level, if_present: subtask}
