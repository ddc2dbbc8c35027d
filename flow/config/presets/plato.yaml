about: Plato's server, over Socket.IO. It holds each client's report together with the weights that follow it.

websocket:
  match:
    path: /socket.io/*
    json: {event: client_report}
  device: {json: data.id}         # the logical client, which may run in another process in each round
  # The server would fail on weights without their report, or on a part of them. With comm_simulation, none follow.
  parts: [chunk, client_payload, client_payload_done]
  routine: [/socket.io/*]         # a client says hello by long polling, before it upgrades

advice: >-
  Plato waits for ever for a client whose result is lost, and gives it no other work.
  Use the server with a deadline that docs/frameworks.md gives, with DEADLINE = {timeout}
