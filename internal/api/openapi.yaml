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
      summary: The shelf takes messages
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
      responses:
        "200":
          description: The flows
          content:
            application/json:
              schema:
                type: object
                properties: {flows: {type: array, items: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/flows/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      summary: Show a flow
      responses: {"200": {$ref: "#/components/responses/Status"}, default: {$ref: "#/components/responses/Error"}}
    put:
      summary: Add a flow after all others, or change one in its place
      requestBody:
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
      parameters: [{name: force, in: query, description: Delete its messages too, schema: {type: boolean}}]
      responses: {"204": {description: Removed}, default: {$ref: "#/components/responses/Error"}}

  /v1/flows/{id}/close:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Close the open round, or let a part-filled batch leave
      responses: {"200": {$ref: "#/components/responses/Status"}, default: {$ref: "#/components/responses/Error"}}
  /v1/flows/{id}/pause:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Stop releasing messages
      responses: {"200": {$ref: "#/components/responses/Status"}, default: {$ref: "#/components/responses/Error"}}
  /v1/flows/{id}/resume:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Go on from where the schedules stood
      responses: {"200": {$ref: "#/components/responses/Status"}, default: {$ref: "#/components/responses/Error"}}
  /v1/flows/{id}/flush:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Make all that is shelved due now
      responses: {"200": {$ref: "#/components/responses/Status"}, default: {$ref: "#/components/responses/Error"}}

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
      responses: {"200": {$ref: "#/components/responses/Changed"}, default: {$ref: "#/components/responses/Error"}}
  /v1/flows/{id}/failed/resend:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      summary: Send all failed messages again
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
      responses: {"200": {$ref: "#/components/responses/Changed"}, default: {$ref: "#/components/responses/Error"}}
  /v1/flows/{id}/failed/{number}/resend:
    parameters: [{$ref: "#/components/parameters/id"}, {$ref: "#/components/parameters/number"}]
    post:
      summary: Send one failed message again
      responses: {"200": {$ref: "#/components/responses/Changed"}, default: {$ref: "#/components/responses/Error"}}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
    number: {name: number, in: path, required: true, schema: {type: integer}}
  responses:
    Status:
      description: The flow
      content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
    Changed:
      description: How many messages were changed
      content: {application/json: {schema: {type: object, properties: {messages: {type: integer}}}}}
    Error:
      description: What went wrong
      content:
        application/json:
          schema:
            type: object
            properties:
              code: {enum: [invalid, unauthorized, not_found, not_empty, too_large, unavailable]}
              error: {type: string}
  schemas:
    Flow:
      type: object
      description: One entry of `flows` in a flow file. docs/configuration.md describes the keys.
      required: [strategy]
      properties:
        id: {type: string}
        match: {type: object}
        preset: {type: string}
        upstream: {type: [string, array]}
        upstream_host: {type: string}
        upstream_tls: {type: object}
        reply: {enum: [hold, ack]}
        key: {type: [string, object]}
        device: {type: [string, object]}
        max_hold: {type: string}
        round: {type: object}
        strategy: {type: object}
        seed: {type: integer}
        max_rate: {type: number}
        max_attempts: {type: integer}
        drop_reply: {type: [string, integer]}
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
        retrying: {type: integer, description: Shelved messages that wait for another attempt}
        retries: {type: integer, description: Attempts that led to another}
        failed_kept: {type: integer, description: Failed messages that can be sent again}
        paused: {type: boolean}
        draining: {type: boolean, description: It has left the file and takes no requests}
        round: {type: integer, description: "The open round, counted from 1"}
        round_messages: {type: integer, description: Messages in the open round}
        running_rounds: {type: integer, description: Rounds that have closed and not yet ended}
        next_due: {type: string, format: date-time}
        config: {$ref: "#/components/schemas/Flow"}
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
