# The tree comes from a JSON file of the kind that iFogSim's editor saves. That holds no application, so this file does.
duration: 10s
fog:
  topology: topology.json
  modules:
    - {name: filter, pin: "room-*"}
    - controller
  edges:
    - {from: TEMP, to: filter, length: 0.2, size: 100B}
    - {tuple: change,  from: filter,     to: controller, length: 4,   size: 200B, per: TEMP, selectivity: 50%}
    - {tuple: setting, from: controller, to: filter,     length: 0.1, size: 50B,  per: change, down: true}
    - {tuple: turn,    from: filter,     to: VALVE,      per: setting}
  loops:
    - {name: control, path: [TEMP, filter, controller, filter, VALVE]}
  placements: [edge_ward, cloud_only]
