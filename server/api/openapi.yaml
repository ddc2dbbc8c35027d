openapi: 3.1.0
info:
  title: DeviceFlow control API
  version: "1"
  license: {name: MIT, identifier: MIT}
security: [{token: []}]

paths:
  /healthz:
    get:
      summary: The process is up
      security: []
      responses: {"200": {description: Up}}
  /readyz:
    get:
      summary: The shelf takes messages, and has no known damage
      security: []
      responses: {"200": {description: Ready}, "503": {description: Not ready; the body says why}}
  /metrics:
    get:
      summary: Prometheus metrics
      security: []
      responses: {"200": {description: The metrics}}

  /v1/flows:
    get:
      summary: List the flows, in the order in which they are matched
      parameters:
        - {name: contains, in: query, description: Only those with this text in their ids, schema: {type: string}}
        - {name: from, in: query, schema: {type: integer, minimum: 0}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1}}
      responses:
        "200":
          description: The flows
          content:
            application/json:
              schema:
                type: object
                properties: {flows: {type: array, items: {$ref: "#/components/schemas/Status"}}, total: {type: integer, description: On all pages}}
        default: {$ref: "#/components/responses/Error"}

  /v1/proxy:
    get:
      summary: Show this replica's settings that belong to no flow
      responses:
        "200": {description: The settings, content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/passed:
    get:
      summary: List the busiest paths that no flow takes, over all replicas and the busiest first
      responses:
        "200":
          description: Up to 100 paths
          content:
            application/json:
              schema: {type: object, properties: {passed: {type: array, items: {$ref: "#/components/schemas/Passed"}}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/flows/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      summary: Show a flow
      responses: {"200": {$ref: "#/components/responses/Status"}, default: {$ref: "#/components/responses/Error"}}
    put:
      summary: Add a flow after all others, or change one in its place; it goes before a flow that would hide it
      parameters:
        - &ifMatch {name: If-Match, in: header, description: "The etag of the flow or task, or *; otherwise 412", schema: {type: string}}
        - {name: If-None-Match, in: header, description: "* allows only a new flow; otherwise 412", schema: {type: string}}
      requestBody: &flowBody
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Flow"}}
          application/yaml: {schema: {$ref: "#/components/schemas/Flow"}}
      responses:
        "200": {$ref: "#/components/responses/Status"}
        "201": {$ref: "#/components/responses/Status"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Remove a flow that holds no messages
      parameters: [*ifMatch, {name: force, in: query, description: Delete its messages too, schema: {type: boolean}}]
      responses: {"204": {description: Removed}, default: {$ref: "#/components/responses/Error"}}

  /v1/flows/{id}/effects:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Say what a PUT of these settings would do to the messages that wait now, and change nothing
      requestBody: *flowBody
      responses:
        "200": {description: The effects, content: {application/json: {schema: {$ref: "#/components/schemas/Effects"}}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/flows/{id}/timeline:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      summary: The flow's last five minutes by the second, what it plans for the next five, and its latest rounds
      responses:
        "200":
          description: The timeline
          content:
            application/json:
              schema:
                type: object
                properties:
                  now: {type: string, format: date-time}
                  seconds: {type: array, items: {$ref: "#/components/schemas/Second"}}
                  rounds: {type: array, items: {$ref: "#/components/schemas/RoundReport"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/plan:
    post:
      summary: Check a flow and lay out one round of it, and change nothing
      description: The body may also be a flow file with one flow, and with `upstream`, `device`, `network` or `profiles` beside it
      parameters:
        - {name: messages, in: query, description: "Default: the flow's own number, or 10,000", schema: {type: integer, minimum: 1}}
        - {name: id, in: query, description: For a flow that has none, schema: {type: string, default: draft}}
      requestBody: *flowBody
      responses:
        "200": {description: The plan or the fault, content: {application/json: {schema: {$ref: "#/components/schemas/Preview"}}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/session:
    post:
      summary: Start a session of a day with the token, or with the pass in a link, which works once
      responses:
        "200": {description: The pass, content: {application/json: {schema: {type: object, properties: {pass: {type: string}}}}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: End the session whose pass is sent, on every replica. With the token, end all sessions
      responses: {"204": {description: Ended}, default: {$ref: "#/components/responses/Error"}}

  /v1/flows/{id}/close:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Close the open round, or let a part-filled batch leave
      responses: {"200": {$ref: "#/components/responses/Commanded"}, default: {$ref: "#/components/responses/Error"}}
  /v1/flows/{id}/pause:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Stop releasing messages
      responses: {"200": {$ref: "#/components/responses/Commanded"}, default: {$ref: "#/components/responses/Error"}}
  /v1/flows/{id}/resume:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Go on from where the schedules stood
      responses: {"200": {$ref: "#/components/responses/Commanded"}, default: {$ref: "#/components/responses/Error"}}
  /v1/flows/{id}/flush:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Make all that is shelved due now
      responses: {"200": {$ref: "#/components/responses/Commanded"}, default: {$ref: "#/components/responses/Error"}}

  /v1/flows/{id}/failed:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      summary: List failed messages
      parameters:
        - {name: from, in: query, description: The first number to list, schema: {type: integer, default: 0}}
        - {name: limit, in: query, schema: {type: integer, default: 100, minimum: 1, maximum: 1000}}
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                type: object
                properties:
                  failed: {type: array, items: {$ref: "#/components/schemas/Failure"}}
                  next: {type: integer, description: The `from` of the next page; absent on the last}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Purge all failed messages
      parameters:
        - *ifMatch
        - &before {name: before, in: query, description: "Only those with lower numbers, such as the flow's `received` when you looked", schema: {type: integer}}
        - &atMost {name: at_most, in: query, description: "Do nothing (409) if more would be changed, such as the flow's `failed_kept` when you looked", schema: {type: integer}}
      responses: {"200": {$ref: "#/components/responses/Changed"}, default: {$ref: "#/components/responses/Error"}}
  /v1/flows/{id}/failed/resend:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Shelve all failed messages again
      parameters: [*ifMatch, *before, *atMost]
      responses: {"200": {$ref: "#/components/responses/Changed"}, default: {$ref: "#/components/responses/Error"}}
  /v1/flows/{id}/failed/{number}:
    parameters: [{$ref: "#/components/parameters/id"}, {$ref: "#/components/parameters/number"}]
    get:
      summary: Read a failed message, head and body
      responses:
        "200": {description: The request as the device sent it, content: {message/http: {}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Purge one failed message
      parameters: [*ifMatch]
      responses: {"200": {$ref: "#/components/responses/Changed"}, default: {$ref: "#/components/responses/Error"}}
  /v1/flows/{id}/failed/{number}/resend:
    parameters: [{$ref: "#/components/parameters/id"}, {$ref: "#/components/parameters/number"}]
    post:
      summary: Shelve one failed message again
      parameters: [*ifMatch]
      responses: {"200": {$ref: "#/components/responses/Changed"}, default: {$ref: "#/components/responses/Error"}}

  /v1/tasks:
    get:
      summary: List the tasks, in the order of submission
      parameters: [{name: state, in: query, description: "Only those in these states, separated by commas", schema: {type: string}}]
      responses:
        "200":
          description: The tasks
          content:
            application/json:
              schema:
                type: object
                properties: {tasks: {type: array, items: {$ref: "#/components/schemas/TaskStatus"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      summary: Queue a task, and start it if it fits
      parameters: [{$ref: "#/components/parameters/newID"}, {$ref: "#/components/parameters/dir"}, {$ref: "#/components/parameters/onlyUploaded"}]
      requestBody: {$ref: "#/components/requestBodies/Task"}
      responses: {"201": {$ref: "#/components/responses/Task"}, default: {$ref: "#/components/responses/Error"}}
  /v1/tasks/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      summary: Show a task
      responses: {"200": {$ref: "#/components/responses/Task"}, default: {$ref: "#/components/responses/Error"}}
    delete:
      summary: Remove a task that has ended
      parameters: [*ifMatch]
      responses: {"204": {description: Removed}, default: {$ref: "#/components/responses/Error"}}
  /v1/tasks/{id}/stop:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Take a task out of the queue, or end it
      parameters: [*ifMatch]
      responses: {"200": {$ref: "#/components/responses/Task"}, default: {$ref: "#/components/responses/Error"}}
  /v1/tasks/{id}/logs:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      summary: Read a task's log
      parameters: [{name: from, in: query, description: The `next` of an earlier answer, schema: {type: integer, default: 0}}]
      responses:
        "200": {description: The lines, content: {application/json: {schema: {$ref: "#/components/schemas/Log"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{id}/report:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      summary: A report on the rounds so far
      responses: {"200": {description: A page with no script, content: {text/html: {}}}, default: {$ref: "#/components/responses/Error"}}
  /v1/tasks/{id}/source:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      summary: The task file, as it was submitted
      responses: {"200": {description: The file, content: {application/yaml: {}}}, default: {$ref: "#/components/responses/Error"}}
  /v1/tasks/{id}/model:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      summary: The global model after the last finished round
      responses: {"200": {description: "The model; named tensors come as a safetensors file", content: {application/json: {}, application/octet-stream: {}}}, default: {$ref: "#/components/responses/Error"}}
  /v1/tasks/{id}/samples:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      summary: Every sample of the task's benchmark phones, once it has ended or was stopped
      responses: {"200": {description: A row for each sample; what could not be read is empty, content: {text/csv: {}}}, default: {$ref: "#/components/responses/Error"}}
  /v1/phones:
    get:
      summary: List this replica's phones. There are none unless it was started with --phones
      responses:
        "200":
          description: The phones, by id
          content: {application/json: {schema: {type: object, properties: {phones: {type: array, items: {$ref: "#/components/schemas/Phone"}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/allocation:
    post:
      summary: Split a task's devices, and queue nothing. A trial runs its operators, unless it gives its times
      parameters:
        - {$ref: "#/components/parameters/newID"}
        - {$ref: "#/components/parameters/dir"}
        - {$ref: "#/components/parameters/onlyUploaded"}
        - {name: check_id, in: query, description: Answer 409 if the task's id is taken, schema: {type: boolean}}
      requestBody: {$ref: "#/components/requestBodies/Task"}
      responses:
        "200": {description: The split, content: {application/json: {schema: {$ref: "#/components/schemas/Allocation"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/resources:
    get:
      summary: Show this replica's pool
      responses: {"200": {$ref: "#/components/responses/Resources"}, default: {$ref: "#/components/responses/Error"}}
    put:
      summary: Change how much of its machine this replica gives to tasks, until it restarts
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties: {cpu: {type: number}, memory: {type: [string, integer]}, gpu: {type: number}}
      responses: {"200": {$ref: "#/components/responses/Resources"}, default: {$ref: "#/components/responses/Error"}}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
    number: {name: number, in: path, required: true, schema: {type: integer}}
    newID: {name: id, in: query, description: Replaces the task file's id, schema: {type: string}}
    dir:
      name: dir
      in: query
      description: Where the task's relative paths begin. With uploaded files it is a folder among them, and otherwise one on the server
      schema: {type: string, default: .}
    onlyUploaded:
      name: only_uploaded
      in: query
      description: Relative paths begin among the uploaded files, even if there are none
      schema: {type: boolean}
  requestBodies:
    Task:
      description: A task file, which docs/tasks.md describes; or a form with that as `task`, and each other file under its relative path
      required: true
      content:
        application/yaml: {}
        application/json: {}
        multipart/form-data:
          schema: {type: object, required: [task], properties: {task: {type: string}}, additionalProperties: {}}
  responses:
    Task:
      description: The task
      content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}
    Resources:
      description: The pool
      content:
        application/json:
          schema:
            type: object
            properties: {resources: {type: array, items: {$ref: "#/components/schemas/Usage"}}}
    Status:
      description: The flow
      content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
    Commanded:
      description: The flow, and what the command did
      content:
        application/json:
          schema: {allOf: [{$ref: "#/components/schemas/Status"}], properties: {done: {type: string, description: A sentence for people}}}
    Changed:
      description: How many messages were changed, and whether the flow is paused
      content: {application/json: {schema: {type: object, properties: {messages: {type: integer}, paused: {type: boolean}}}}}
    Error:
      description: What went wrong
      content:
        application/json:
          schema:
            type: object
            properties:
              code: {enum: [invalid, unauthorized, tasks_disabled, not_found, not_empty, conflict, precondition_failed, too_large, timeout, unavailable]}
              error: {type: string}
              at: {type: string, description: "Where in the body the fault lies, such as strategy.curves[0].f"}
              line: {type: integer}
              cause: {type: string, description: The error without its place}
  schemas:
    Preview:
      type: object
      properties:
        fault: {type: object, description: "An error's fields but code; then there is no plan"}
        plan: {type: object, description: What `deviceflow plan --json` prints}
        summary: {type: string}
        readings: {type: array, items: {type: string}, description: "How each trace was read, and what the network would do"}
        flow: {$ref: "#/components/schemas/Flow"}
        network: {type: object}
        profiles: {type: string}
        yaml: {type: string, description: "The flow alone, or as `file` if the draft has a network or profiles"}
        file: {type: string, description: A whole flow file}
    Effects:
      type: object
      properties:
        keys: {type: array, items: {type: string}, description: The flow's keys that would change}
        waiting: {type: boolean, description: The change would reach messages that the flow has already}
        sentences: {type: array, items: {type: string}}
    Overview:
      type: object
      properties:
        upstream: {type: array, items: {type: string}}
        links: {type: array, items: {type: string}, description: What the network and the profiles do to senders}
    Second:
      type: object
      description: What is zero is left out
      properties:
        at: {type: integer, description: Unix time}
        received: {type: integer}
        planned: {type: integer, description: "Messages that were due, or will be by the schedule of a closed round"}
        released: {type: integer, description: "Sent for the first time, or dropped"}
        shelved: {type: integer, description: "At its end, those in flight included"}
        delivered: {type: integer}
        dropped: {type: integer}
        failed: {type: integer}
        abandoned: {type: integer}
        lateness_ms: &spread {type: object, properties: {count: {type: integer}, mean: {type: number}, max: {type: number}}}
        latency_ms: *spread
    RoundReport:
      type: object
      description: Counts first attempts
      properties:
        round: {type: integer}
        messages: {type: integer}
        closed: {type: string, format: date-time}
        ended: {type: string, format: date-time, description: Absent while it runs}
        delivered: {type: integer}
        dropped: {type: integer}
        failed: {type: integer}
        abandoned: {type: integer}
        deferred: {type: integer, description: Left to a retry or a delay}
        max_lateness_ms: {type: number}
    Phone:
      type: object
      description: A figure that could not be read is null.
      properties:
        id: {type: string}
        serial: {type: string}
        server: {type: string}
        state: {type: string, description: "free, busy, booting, faulty, duplicate, unreachable, or a state of adb's such as unauthorized"}
        remedy: {type: string, description: Present if tasks cannot use the phone}
        grade: {type: string}
        labels: {type: array, items: {type: string}}
        task: {type: string, description: The task that has it}
        reading: {type: object, description: "Its latest sample while it is measured, with keys as the columns of a task's samples"}
        model: {type: string}
        simulated: {type: boolean}
        android: {type: string}
        sdk: {type: [number, "null"]}
        abis: {type: [array, "null"], items: {type: string}}
        cores: {type: [number, "null"]}
        ghz: {type: [number, "null"]}
        memory_gb: {type: [number, "null"]}
        battery_percent: {type: [number, "null"]}
        supply: {type: string, enum: [battery, external, unknown]}
    Trace:
      type: object
      description: A file of recorded traffic, in a strategy or in one of its curves. A column is given by its name, or its number from 1.
      required: [file]
      properties:
        file: {type: string}
        sha256: {type: string, description: Of the stored contents. Put it back to keep them}
        time: {type: [string, integer, array], description: "The column of times, or one of dates and one of times of day"}
        value: {type: [string, integer, array], description: "The column of rates or counts, or several to add up"}
        kind: {enum: [rate, count, total, events]}
        unit: {type: string, description: "Of times that are bare numbers: ns, us, ms, s, m, h or d"}
        where: {type: [string, array], description: "Conditions on the rows, such as method=POST, path=/api/* or status!=404"}
        dates: {enum: [dmy, mdy, ymd]}
        decimal: {enum: [point, comma]}
        as_stored: {type: boolean, description: "Set in a flow from a version without these options, whose reading of the file is kept"}
    Flow:
      type: object
      description: One entry of `flows` in a flow file. docs/configuration.md describes the keys.
      required: [strategy]
      properties:
        id: {type: string}
        match: {type: object}
        each: {enum: [request, message]}
        preset: {type: string}
        upstream: {type: [string, array]}
        upstream_host: {type: string}
        upstream_tls: {type: object}
        reply: {enum: [hold, ack]}
        key: {type: [string, object]}
        device: {type: [string, object]}
        max_hold: {type: string}
        round: {type: object}
        strategy:
          type: object
          description: docs/strategies.md describes the keys.
          properties:
            trace: {oneOf: [{type: string}, {$ref: "#/components/schemas/Trace"}]}
        seed: {type: integer}
        max_rate: {type: number}
        max_attempts: {type: integer}
        order: {enum: [sender, flow, none]}
        retry: {type: object}
        ack_reply: {type: [string, integer, object]}
        drop_reply: {type: [string, integer, object]}
        resend_pause: {type: string}
        limits: {type: object}
    Status:
      type: object
      description: received = shelved + in_flight + delivered + dropped + failed + abandoned
      properties:
        id: {type: string}
        received: {type: integer}
        shelved: {type: integer}
        in_flight: {type: integer}
        delivered: {type: integer}
        dropped: {type: integer}
        failed: {type: integer}
        abandoned: {type: integer}
        shelved_bytes: {type: integer}
        planned: {type: integer, description: Messages that have fallen due}
        released: {type: integer, description: Those of them that have been sent or dropped}
        delayed: {type: integer, description: "Shelved messages that wait out a delay, or for their device"}
        queued: {type: integer, description: Shelved messages that wait for their sender's earlier ones}
        statuses: {type: object, additionalProperties: {type: integer}, description: "Attempts by HTTP status or gRPC code; `none` had no answer"}
        last_error: {$ref: "#/components/schemas/Attempt"}
        last_retried: {$ref: "#/components/schemas/Attempt"}
        failing: {type: boolean, description: The latest attempt ended in an error}
        retrying: {type: integer, description: Shelved messages that wait for another attempt}
        retries: {type: integer, description: Attempts that led to another}
        failed_kept: {type: integer, description: Failed messages that can be sent again}
        paused: {type: boolean}
        in_file: {type: boolean, description: "A flow file or flags name it, so a restart or a reload undoes what the API has done to it"}
        takes: {type: string, description: Which requests it takes}
        each: {type: string, description: request or message}
        upstream: {type: array, items: {type: string}, description: "Its own, or the one that it inherits"}
        reply: {type: string, description: hold or ack}
        summary: {type: string, description: How its messages leave}
        etag: {type: string, description: "Names its settings, for If-Match"}
        error: {type: string, description: Why it has stopped; its counts are then unknown}
        draining: {type: boolean, description: It has left the file and takes no requests}
        round: {type: integer, description: "The open round, counted from 1"}
        round_messages: {type: integer, description: Messages in the open round}
        unscheduled: {type: integer, description: Those of them that no batch or schedule has taken yet}
        running_rounds: {type: integer, description: Rounds that have closed and not yet ended}
        next_due: {type: string, format: date-time}
        config: {$ref: "#/components/schemas/Flow"}
    Attempt:
      type: object
      properties:
        at: {type: string, format: date-time}
        status: {type: string, description: As in a flow's statuses}
        error: {type: string}
        body: {type: string, description: "The start of the answer, unless a device got it"}
    Passed:
      type: object
      properties:
        method: {type: string}
        path: {type: string, description: Without its query}
        upgrade: {type: boolean, description: "They asked for another protocol, such as WebSocket"}
        count: {type: integer}
        bytes: {type: integer, description: "That devices sent in their bodies, or after the upgrade"}
    Failure:
      type: object
      properties:
        number: {type: integer, description: "Its place among all that the flow has received, from 0"}
        id: {type: string, description: Its X-Deviceflow-Id}
        device: {type: string}
        round: {type: integer}
        received: {type: string, format: date-time}
        method: {type: string}
        target: {type: string}
        size: {type: integer, description: Of the body}
        attempts: {type: integer}
        status: {type: integer, description: Of the last answer}
        error: {type: string, description: Why there was no answer}
    TaskStatus:
      type: object
      properties:
        id: {type: string}
        etag: {type: string, description: "Differs for a later task with the same id, for If-Match"}
        state: {enum: [queued, running, stopping, succeeded, failed, stopped]}
        priority: {type: integer}
        place: {type: integer, description: "In the queue, from 1"}
        waits_for: {type: array, items: {type: string}, description: The running tasks that hold what it lacks}
        holds: &quantities
          type: array
          items:
            type: object
            properties: {resource: {type: string}, grade: {type: string}, cluster: {type: string}, amount: {type: number}}
        round: {type: integer, description: The last that has finished}
        rounds: {type: integer}
        restarts: {type: integer}
        outcome:
          type: object
          description: The line that opens its report. A list has it only for tasks that have run and ended
          properties: {line: {type: string}, severity: {enum: [good, pending, warning, bad]}}
        error: {type: string}
        submitted: {type: string, format: date-time}
        started: {type: string, format: date-time}
        ended: {type: string, format: date-time}
        seconds: {type: number, description: "How long it has run, without waits in the queue and downtime"}
    Task:
      type: object
      allOf: [{$ref: "#/components/schemas/TaskStatus"}]
      properties:
        needs: *quantities
        waiting: {type: string, description: Why it is still queued}
        progress: {$ref: "#/components/schemas/Progress"}
        result: {type: object, description: "What `deviceflow run --json` prints, for the rounds so far"}
    Progress:
      type: object
      description: The round that is running
      properties:
        round: {type: integer}
        stage: {type: string}
        grades:
          type: array
          items:
            type: object
            properties: {grade: {type: string}, devices: {type: integer}, done: {type: integer}, failed: {type: integer}}
        allocation: {$ref: "#/components/schemas/Allocation"}
        flow: {type: object, description: "The seven counts of the task's own flow; absent on the virtual clock"}
    Log:
      type: object
      properties:
        lines: {type: array, items: {type: string}}
        next: {type: integer}
        ended: {type: boolean, description: No more will come}
        etag: {type: string, description: The task's}
    Allocation:
      type: object
      properties:
        seconds: {type: number, description: "To play a round; absent from a run that timed nothing"}
        fleet: {type: array, items: {$ref: "#/components/schemas/Placement"}}
        fixed:
          type: array
          items:
            type: object
            properties: {on_phones: {type: number}, seconds: {type: number}, error: {type: string, description: Why it is not possible}}
    Placement:
      type: object
      properties:
        grade: {type: string}
        logical: {type: integer, description: Devices}
        phones: {type: integer, description: Devices}
        benchmark: {type: integer, description: Devices}
        seconds: {type: number}
        manual: {type: boolean}
        slots: {type: integer, description: Logical devices at once}
        times: {type: object, properties: {logical: {type: string}, phone: {type: string}, startup: {type: string}}}
        measured: {type: array, items: {type: string}, description: The times that a trial gave}
        simulated: {type: boolean, description: That trial was on simulated phones}
    Usage:
      type: object
      description: In cores, bytes, cards or phones
      properties:
        resource: {enum: [cpu, memory, gpu, phones]}
        grade: {type: string, description: Of phones}
        cluster: {type: string, description: Absent for the replica's own machine}
        capacity: {type: number}
        frozen: {type: number}
        free: {type: number}
        holders: {type: array, items: {type: object, properties: {task: {type: string}, amount: {type: number}}}}
        used: {type: number, description: "Measured, of all that runs on the machines"}
