about: FederatedScope's server in distributed mode, over gRPC. It holds model updates, and no other messages.

# Field 1 of every message is a map.
grpc:
  match:
    path: /gRPCComServeFunc/sendMessage
    proto: {"1[msg_type].1.3": model_para}
  device: {proto: "1[sender].1.2"}
  drop_reply: {status: OK, body: "\n\x03ACK"}    # field 1, as the server sets it
  routine: [/gRPCComServeFunc/sendMessage]       # clients join through the same call

advice: >-
  FederatedScope waits for every client of a round, and never again samples one whose result is lost.
  Run the server that docs/frameworks.md gives, with its settings and asyn.time_budget {timeout}
