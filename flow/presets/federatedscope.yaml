about: FederatedScope's server in distributed mode, over gRPC. It holds model updates, and no other messages.

# Field 1 of every message is a map.
grpc:
  match:
    path: /gRPCComServeFunc/sendMessage
    proto: {"1[msg_type].1.3": model_para}
  device: {proto: "1[sender].1.2"}
  drop_reply: {status: OK, body: "\n\x03ACK"}    # field 1, as the server sets it

advice: >-
  FederatedScope waits for every sampled client by default. Set asyn.use: True on the server and the clients,
  and asyn.min_received_num to the results that a round needs. A client that loses one is never sampled again
