# Name the current subtask, act on it, or update a running memory.
blend:
  high_level_subtask:
    weight: 0.25
    messages:
      - {role: user, content: "${task}", stream: high_level}
      - {role: assistant, content: "${subtask}", stream: high_level, target: true, if_present: subtask}
  low_level_execution:
    weight: 0.60
    messages:
      - {role: user, content: "${subtask}", stream: low_level, if_present: subtask}
  memory_update:
    weight: 0.15
    bindings:
      prior: "nth_prev(style=memory)"
      done: "nth_prev(style=subtask)"
    messages:
      - {role: user, content: "${task}", stream: high_level}
      - {role: assistant, content: "Previous memory: ${prior}", stream: high_level, if_present: prior}
      - {role: user, content: "Completed subtask: ${done}", stream: high_level, if_present: done}
      - {role: assistant, content: "${memory}", stream: high_level, target: true, if_present: memory}
