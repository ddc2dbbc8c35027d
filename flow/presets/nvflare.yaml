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
  NVFLARE waits for ever for a selected device whose result is lost, and gives it no other task.
  Set DeviceManagerConfig(device_selection_size=...) above ModelManagerConfig(num_updates_for_model=...)
  plus all the drops that you expect in the run, and min_hole_to_fill to at most num_updates_for_model
