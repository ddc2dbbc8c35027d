about: Flower's Fleet API, over HTTP or gRPC, and its start_server. It holds training results, and nothing else.

# A node announces a result with push-messages. Dropping the push-object calls that follow it would stall
# the server, and holding heartbeats would take nodes offline.

# Flower 1.40 and later use /v1, and the REST transport of older versions /api/v0.
http:
  match:
    paths: [/v1/fleet/push-messages, /api/v0/fleet/push-messages]
    proto: {"2.1.8": "train*"}    # the message's type
  key: {proto: "2.1.2"}           # its id, which a retry keeps
  device: {proto: "1.1"}          # the node's id
  drop_reply: 409                 # the node discards its result and lives on; it would retry a 503
  max_hold: 20s                   # the node gives up on a call after 30 s
  no_max_hold: [/api/v0/*]        # an older node waits without limit, and takes a 503 for a drop
  routine: [/v1/control/*, /v1/fleet/pull-*, /v1/fleet/get-*, /v1/fleet/send-*, /v1/fleet/confirm-*,
    /v1/fleet/register-node, /v1/fleet/unregister-node, /v1/fleet/activate-node, /v1/fleet/deactivate-node,
    /api/v0/fleet/pull-*, /api/v0/fleet/get-*, /api/v0/fleet/send-*, /api/v0/fleet/confirm-*,
    /api/v0/fleet/register-node, /api/v0/fleet/unregister-node, /api/v0/fleet/activate-node,
    /api/v0/fleet/deactivate-node]
  weights: [/v1/fleet/push-object, /api/v0/fleet/push-object]
  passing_devices:
    - device: {proto: "1.1"}
      paths: [/v1/fleet/push-object, /v1/fleet/pull-*, /v1/fleet/get-*, /v1/fleet/send-*, /v1/fleet/confirm-*,
        /api/v0/fleet/push-object, /api/v0/fleet/pull-*, /api/v0/fleet/get-*, /api/v0/fleet/send-*,
        /api/v0/fleet/confirm-*]

# Versions before 1.40 use gRPC by default.
grpc:
  match:
    path: /flwr.proto.Fleet/PushMessages
    proto: {"2.1.8": "train*"}
  key: {proto: "2.1.2"}
  device: {header: flwr-public-key-bin}
  drop_reply: ABORTED
  max_hold: 4m                    # a call's signature is good for 305 s, and a retry is signed anew
  routine: [/flwr.proto.Fleet/Pull*, /flwr.proto.Fleet/Get*, /flwr.proto.Fleet/Send*, /flwr.proto.Fleet/Confirm*,
    /flwr.proto.Fleet/RegisterNode, /flwr.proto.Fleet/UnregisterNode, /flwr.proto.Fleet/ActivateNode,
    /flwr.proto.Fleet/DeactivateNode]
  weights: [/flwr.proto.Fleet/PushObject]

# start_server has one stream for each client, in which the server speaks first.
grpc_stream:
  match:
    path: /flwr.proto.FlowerService/Join
    proto: {"4": "*"}             # a FitRes
  # A client exits when its stream ends, and the server ends it if no result comes. So the server gets a FitRes
  # whose status is FIT_NOT_IMPLEMENTED, and counts a failure.
  substitute: "\x22\x1b\x0a\x19\x08\x03\x12\x15dropped by deviceflow"
  advice: >-
    start_server counts a dropped result as a failure, so leave the strategy's accept_failures on.
    A client that misses round_timeout exits, so leave that unset, or make it {timeout} s or more

# Shown at start if the strategy drops messages. {wait} and {timeout} become seconds.
advice: >-
  Flower waits out its round time-out, an hour by default, in every round that loses a client.
  Set it with strategy.start(..., timeout={timeout}): that is {wait} s here, and a minute for training;
  add what yours takes beyond that. start_server is told of each drop at once, and needs no time-out
