# Subtasks and memory, with spoken replies and questions about each camera.
blend:
  high_level_subtask:
    weight: 0.25
    messages:
      - {role: user, content: "${task}", stream: high_level}
      - {role: assistant, content: "${subtask}", stream: high_level, target: true, if_present: subtask}
  low_level_execution:
    weight: 0.40
    messages:
      - {role: user, content: "${subtask}", stream: low_level, if_present: subtask}
  memory_update:
    weight: 0.10
    bindings:
      prior: "nth_prev(style=memory)"
      done: "nth_prev(style=subtask)"
    messages:
      - {role: user, content: "${task}", stream: high_level}
      - {role: assistant, content: "Previous memory: ${prior}", stream: high_level, if_present: prior}
      - {role: user, content: "Completed subtask: ${done}", stream: high_level, if_present: done}
      - {role: assistant, content: "${memory}", stream: high_level, target: true, if_present: memory}
  user_interjection_response:
    weight: 0.10
    messages:
      - {role: user, content: "${task}", stream: high_level}
      - {role: user, content: "${interjection}", stream: high_level, if_present: interjection}
      - {role: assistant, tool_calls_from: speech, stream: high_level, target: true, if_present: speech}
  ask_vqa_top:
    weight: 0.075
    route: vqa
    bindings:
      vqa_query: "emitted_at(t, style=vqa, role=user, camera=observation.images.front)"
      vqa: "emitted_at(t, style=vqa, role=assistant, camera=observation.images.front)"
    messages:
      - role: user
        stream: high_level
        if_present: vqa_query
        content:
          - {type: image, feature: observation.images.front}
          - {type: text, text: "${vqa_query}"}
      - {role: assistant, content: "${vqa}", stream: high_level, target: true, if_present: vqa}
  ask_vqa_wrist:
    weight: 0.075
    route: vqa
    bindings:
      vqa_query: "emitted_at(t, style=vqa, role=user, camera=observation.images.wrist)"
      vqa: "emitted_at(t, style=vqa, role=assistant, camera=observation.images.wrist)"
    messages:
      - role: user
        stream: high_level
        if_present: vqa_query
        content:
          - {type: image, feature: observation.images.wrist}
          - {type: text, text: "${vqa_query}"}
      - {role: assistant, content: "${vqa}", stream: high_level, target: true, if_present: vqa}
