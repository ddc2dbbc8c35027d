about: FedScale's aggregator, over gRPC. It holds model uploads, and no other events.

grpc:
  match:
    path: /fedscale.JobService/CLIENT_EXECUTE_COMPLETION
    proto: {"3": upload_model}    # the event
  device: {proto: "1"}            # the client; one executor plays many
  drop_reply: {status: OK, body: "\n\x0bdummy_event"}    # field 1, the next event: nothing to do
  routine: [/fedscale.JobService/CLIENT_REGISTER, /fedscale.JobService/CLIENT_PING]

advice: >-
  FedScale's aggregator ends a round only when it has tasks_round results, and has no setting that changes
  this, so one drop stalls it. Use the subclass in docs/frameworks.md, with a deadline of {timeout} s
