# Train the subtask's text and its actions in the same sample.
messages:
  - {role: user, content: "${task}", stream: low_level}
  - {role: assistant, content: "${subtask}", stream: low_level, target: true, if_present: subtask}
