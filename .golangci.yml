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
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    # The layers of docs/architecture.md. In lax mode the longest matching prefix decides.
    depguard:
      rules:
        storage:
          list-mode: lax
          files: ["$all", "!**/shelf/embedded/**"]
          deny:
            - {pkg: github.com/cockroachdb/pebble, desc: only shelf/embedded knows Pebble}
        shared-storage:
          list-mode: lax
          files: ["$all", "!**/shelf/redis/**"]
          deny:
            - {pkg: github.com/redis/go-redis, desc: only shelf/redis knows Redis}
        leaves:
          list-mode: lax
          files:
            - "**/dashboards/**"
            - "**/internal/child/**"
            - "**/internal/disk/**"
            - "**/internal/formula/**"
            - "**/internal/pki/**"
            - "**/internal/sheet/**"
            - "**/internal/splitmix/**"
            - "**/internal/strict/**"
            - "**/internal/units/**"
            - "**/internal/upstream/**"
            - "**/internal/wire/**"
          allow:
            - github.com/simdc/deviceflow/dashboards
            - github.com/simdc/deviceflow/internal/child
            - github.com/simdc/deviceflow/internal/disk
            - github.com/simdc/deviceflow/internal/formula
            - github.com/simdc/deviceflow/internal/pki
            - github.com/simdc/deviceflow/internal/rig/expect
            - github.com/simdc/deviceflow/internal/sheet
            - github.com/simdc/deviceflow/internal/strict
            - github.com/simdc/deviceflow/internal/units
            - github.com/simdc/deviceflow/internal/upstream
            - github.com/simdc/deviceflow/internal/wire
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: a leaf builds on no layer}
        strategy:
          list-mode: lax
          files: ["**/strategy/**"]
          allow: [github.com/simdc/deviceflow/strategy, github.com/simdc/deviceflow/internal/formula, github.com/simdc/deviceflow/internal/rig/expect, github.com/simdc/deviceflow/internal/sheet, github.com/simdc/deviceflow/internal/splitmix, github.com/simdc/deviceflow/internal/strict, github.com/simdc/deviceflow/internal/units]
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: strategy builds on no layer}
            - {pkg: net, desc: strategy is pure}
        shelf:
          list-mode: lax
          files: ["**/shelf/**"]
          allow: [github.com/simdc/deviceflow/shelf, github.com/simdc/deviceflow/internal/bell, github.com/simdc/deviceflow/internal/disk, github.com/simdc/deviceflow/internal/pki, github.com/simdc/deviceflow/internal/rig/]
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: shelf builds on no layer}
        sorter:
          list-mode: lax
          files: ["**/sorter/**"]
          allow: [github.com/simdc/deviceflow/sorter, github.com/simdc/deviceflow/shelf, github.com/simdc/deviceflow/internal/disk, github.com/simdc/deviceflow/internal/upstream, github.com/simdc/deviceflow/internal/wire, github.com/simdc/deviceflow/internal/strict]
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: sorter builds on shelf}
        dispatcher:
          list-mode: lax
          files: ["**/dispatcher/**"]
          allow: [github.com/simdc/deviceflow/dispatcher, github.com/simdc/deviceflow/shelf, github.com/simdc/deviceflow/strategy, github.com/simdc/deviceflow/internal/bell, github.com/simdc/deviceflow/internal/strict, github.com/simdc/deviceflow/internal/rig/]
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: dispatcher builds on shelf and strategy}
        flow:
          list-mode: lax
          files: ["**/flow/**"]
          deny:
            - {pkg: github.com/simdc/deviceflow/internal/api, desc: the API builds on flow}
            - {pkg: github.com/simdc/deviceflow/internal/demo, desc: the demo builds on flow}
            - {pkg: github.com/simdc/deviceflow/dashboards, desc: flow draws nothing}
        alloc:
          list-mode: lax
          files: ["**/alloc/**"]
          allow:
            - github.com/simdc/deviceflow/alloc
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: alloc is pure}
        operator:
          list-mode: lax
          files: ["**/sim/operator/**", "!$test"]
          allow:
            - github.com/simdc/deviceflow/internal/child
            - github.com/simdc/deviceflow/internal/strict
            - github.com/simdc/deviceflow/internal/units
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: phones run operators}
        edge:
          list-mode: lax
          files: ["**/sim/edge/**", "!$test"]
          allow:
            - github.com/simdc/deviceflow/sim/edge
            - github.com/simdc/deviceflow/dashboards
            - github.com/simdc/deviceflow/internal/child
            - github.com/simdc/deviceflow/internal/formula
            - github.com/simdc/deviceflow/internal/strict
            - github.com/simdc/deviceflow/internal/units
          deny:
            - {pkg: github.com/simdc/deviceflow, desc: the edge simulator knows nothing of the proxy}
        simulators:
          list-mode: lax
          files: ["**/sim/**", "!$test"]
          deny:
            - {pkg: github.com/simdc/deviceflow/internal/task, desc: tasks build on the simulators}
            - {pkg: github.com/simdc/deviceflow/internal/manager, desc: the queue builds on tasks}
            - {pkg: github.com/simdc/deviceflow/internal/api, desc: the API builds on all else}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
