about: Flower's Fleet API, over gRPC or REST. It holds training results, and nothing else.

# PushMessages announces a result. Holding the PushObject calls that follow it would stall the server,
# and holding heartbeats would take nodes offline.
grpc:
  match:
    path: /flwr.proto.Fleet/PushMessages
    proto: {"2.1.8": "train*"}    # the message's type
  key: {proto: "2.1.2"}           # its id, which a retry keeps
  device: {header: flwr-public-key-bin}
  drop_reply: ABORTED             # the node discards its result and lives on
  max_hold: 4m                    # a call's signature is good for 305 s, and a retry is signed anew

http:
  match:
    path: /api/v0/fleet/push-messages
    proto: {"2.1.8": "train*"}
  key: {proto: "2.1.2"}
  device: {proto: "1.1"}          # the node's id

# Shown at start if the strategy drops messages. {wait} and {timeout} become seconds.
advice: >-
  Flower waits out its round time-out, an hour by default, in every round that loses a client.
  Set it with strategy.start(..., timeout={timeout}): that is {wait} s here, and a minute for training;
  add what yours takes beyond that
