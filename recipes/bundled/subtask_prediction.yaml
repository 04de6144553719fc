# Only name the current subtask, with no turn that conditions actions.
messages:
  - {role: user, content: "${task}", stream: high_level}
  - {role: assistant, content: "${subtask}", stream: high_level, target: true, if_present: subtask}
