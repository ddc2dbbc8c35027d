about: FedML's cross-silo training, over MQTT. It holds the notice of each result, whose weights go to S3.

# This preset was written from FedML's source, and has never been run with it.
mqtt:
  match:
    topic: "+"                    # fedml_<run>_<client> is a single level
    json: {msg_type: "3"}         # a model for the server; statuses and statistics pass
  device: {json: sender}          # the MQTT client id is new in each run

advice: >-
  FedML's aggregator waits for every client and has no time-out, so a round that loses a result never ends.
  Use delays alone, or a server of your own that closes a round after {timeout} s
