about: NVIDIA FLARE's edge API, over HTTP. It holds devices' results.

http:
  match: {path: /result}
  device: {header: X-Flare-Device-ID}
  # A device parses every answer as JSON, and ends its session on any that is not a success.
  drop_reply:
    status: 200
    headers: {Content-Type: application/json}
    body: '{"status": "OK"}'
  routine: [/job, /task, /selection]

advice: >-
  NVFLARE waits for ever for a device whose result is lost, and gives it no other task.
  Set device_selection_size to at least num_updates_for_model plus all the drops of the run, and
  min_hole_to_fill to num_updates_for_model. For a long run, add the device manager that docs/frameworks.md
  gives, with DEADLINE = {timeout}
