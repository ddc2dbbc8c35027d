about: OpenFL's aggregator, over gRPC. It holds training results, and not those of validation.

# The call is a stream of chunks. Field 2 of the first holds the start of the result.
grpc:
  match:
    path: /openfl.aggregator.Aggregator/SendLocalTaskResults
    proto: {"2.3": "train*"}      # the task's name
  device: {proto: "2.1.1"}        # the collaborator
  key: {proto: "2.1.1+2.2+2.3"}   # with the round and the task; the body differs each time it is trained
  # A collaborator resends at once after any error, and dies of a reply that is not addressed to it.
  drop_reply:
    status: OK
    copy: {"1.1": "2.1.2", "1.2": "2.1.1", "1.3": "2.1.3", "1.4": "2.1.4"}
  resend_pause: 5s                # the aggregator hands the task out again until the round ends
  routine: [/openfl.aggregator.Aggregator/*]    # a validation result comes first, through the same call
  passing_devices: [{paths: [/openfl.aggregator.Aggregator/Get*], device: {proto: "1.1"}}]

advice: >-
  OpenFL waits for every collaborator by default. In plan.yaml, set straggler_handling_policy's template to
  openfl.component.straggler_handling_functions.CutoffTimeBasedStragglerHandling, with the settings
  straggler_cutoff_time: {timeout} and minimum_reporting: 1. A round that loses every result still never ends;
  docs/frameworks.md shows how to rule that out
