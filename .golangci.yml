version: "2"

run:
  go: "1.26" # The language's version. Without it, a linter built by Go 1.26 refuses go.mod's newer toolchain line.

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - lll
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    lll: {line-length: 140, tab-width: 4}
    misspell: {ignore-rules: [mosquitto, propogation]} # The second is a key in EdgeCloudSim's older files.
    # The layers of docs/architecture.md. In lax mode the longest matching prefix decides.
    # Tests may import any layer, since they often drive a part through the whole.
    depguard:
      rules:
        pebble:
          list-mode: lax
          files: ["$all", "!**/shelf/embedded/**", "!**/shelf/internal/segment/**"]
          deny:
            - {pkg: github.com/cockroachdb/pebble, desc: only the embedded store knows Pebble}
        redis:
          list-mode: lax
          files: ["$all", "!**/shelf/redis/**"]
          deny:
            - {pkg: github.com/redis/go-redis, desc: only shelf/redis knows Redis}
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**", "!${base-path}/internal/rig/**", "!$test"]
          allow:
            - github.com/simdc/deviceflow/internal/
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: internal has only leaves}
        dashboards:
          list-mode: lax
          files: ["${base-path}/dashboards/**", "!$test"]
          allow:
            - github.com/simdc/deviceflow/internal/
            - github.com/simdc/deviceflow/dashboards
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: dashboards builds on no layer}
        alloc:
          list-mode: lax
          files: ["${base-path}/alloc/**", "!$test"]
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: alloc is pure}
        strategy:
          list-mode: lax
          files: ["${base-path}/strategy/**", "!$test"]
          allow:
            - github.com/simdc/deviceflow/internal/
            - net/url
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: strategy builds on no layer}
            - {pkg: net, desc: strategy is pure}
        shelf:
          list-mode: lax
          files: ["${base-path}/shelf/**", "!$test"]
          allow:
            - github.com/simdc/deviceflow/internal/
            - github.com/simdc/deviceflow/shelf
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: shelf builds on no layer}
        sorter:
          list-mode: lax
          files: ["${base-path}/sorter/**", "!$test"]
          allow:
            - github.com/simdc/deviceflow/internal/
            - github.com/simdc/deviceflow/shelf$
            - github.com/simdc/deviceflow/sorter
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: sorter builds on shelf's contracts}
        gate:
          list-mode: lax
          files: ["${base-path}/sorter/gate/**", "!$test"]
          deny:
            - {pkg: net, desc: the gate knows no protocol}
            - {pkg: github.com/simdc/deviceflow/internal/wire, desc: the gate knows no protocol}
            - {pkg: github.com/simdc/deviceflow/internal/upstream, desc: the gate knows no protocol}
            - {pkg: github.com/simdc/deviceflow/sorter, desc: the gate lies below the rest of the sorter}
        dispatcher:
          list-mode: lax
          files: ["${base-path}/dispatcher/**", "!$test"]
          allow:
            - github.com/simdc/deviceflow/internal/
            - github.com/simdc/deviceflow/shelf$
            - github.com/simdc/deviceflow/strategy
            - github.com/simdc/deviceflow/dispatcher
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: dispatcher builds on strategy and shelf's contracts}
        flow:
          list-mode: lax
          files: ["${base-path}/flow/**", "!$test"]
          allow:
            - github.com/simdc/deviceflow/internal/
            - github.com/simdc/deviceflow/shelf
            - github.com/simdc/deviceflow/strategy
            - github.com/simdc/deviceflow/sorter
            - github.com/simdc/deviceflow/dispatcher
            - github.com/simdc/deviceflow/flow
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: flow builds on the four parts of the proxy}
        operator:
          list-mode: lax
          files: ["${base-path}/sim/operator/**", "!$test"]
          allow:
            - github.com/simdc/deviceflow/internal/
            - github.com/simdc/deviceflow/sim/python
            - github.com/simdc/deviceflow/sim/tensor
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: phones run operators}
        edge:
          list-mode: lax
          files: ["${base-path}/sim/edge/**", "!$test"]
          allow:
            - github.com/simdc/deviceflow/internal/
            - github.com/simdc/deviceflow/dashboards
            - github.com/simdc/deviceflow/sim/edge
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: the edge simulator knows nothing of the proxy}
        devices:
          list-mode: lax
          files: ["${base-path}/sim/**", "${base-path}/phones/**", "!$test"]
          allow:
            - github.com/simdc/deviceflow/internal/
            - github.com/simdc/deviceflow/dashboards
            - github.com/simdc/deviceflow/alloc
            - github.com/simdc/deviceflow/shelf$
            - github.com/simdc/deviceflow/shelf/blob
            - github.com/simdc/deviceflow/strategy
            - github.com/simdc/deviceflow/dispatcher
            - github.com/simdc/deviceflow/sim/
            - github.com/simdc/deviceflow/phones
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: devices know nothing of flows or tasks}
        task:
          list-mode: lax
          files: ["${base-path}/task/**", "!$test"]
          deny:
            - {pkg: github.com/simdc/deviceflow/server, desc: the server builds on tasks}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
