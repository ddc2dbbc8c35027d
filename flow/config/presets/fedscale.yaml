about: FedScale's aggregator, over gRPC. It holds model uploads, and no other events.

grpc:
  match:
    path: /fedscale.JobService/CLIENT_EXECUTE_COMPLETION
    proto: {"3": upload_model}    # the event
  device: {proto: "1"}            # the client; one executor plays many
  drop_reply: {status: OK, body: "\n\x0bdummy_event"}    # field 1, the next event: nothing to do
  routine: [/fedscale.JobService/*]    # tests and other events use the uploads' call too
  passing_devices: [{paths: [/fedscale.JobService/*], device: {proto: "1"}}]

advice: >-
  FedScale waits for every client of a round, and has no setting that changes this, so one drop stalls it.
  Run the aggregator that docs/frameworks.md gives, with DEADLINE = {timeout}
