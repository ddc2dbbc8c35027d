# Players wear EEG headsets, and a game shows how hard they concentrate. The figures are those of
# iFogSim's example (Gupta, Dastjerdi, Ghosh and Buyya). Try --count phone=5, which overloads a gateway.
duration: 2s
fog:
  start: 50ms
  nodes:
    - {name: cloud, mips: 44800, downlink: 10MB/s, power: {idle: 1332, busy: 1648}, price: {per_mi: 10}}
    - {name: proxy, parent: cloud, mips: 2800, downlink: 10MB/s, uplink: {bandwidth: 10MB/s, latency: 100ms}}
    - {name: gateway, parent: proxy, count: [1, 2, 4, 16], mips: 2800, downlink: 10MB/s, uplink: {bandwidth: 10MB/s, latency: 4ms}}
    - name: phone
      parent: gateway
      count: 4
      mips: 1000
      power: {idle: 82.44, busy: 87.53}
      uplink: {bandwidth: 10MB/s, latency: 2ms}
      sensors: [{type: EEG, every: 5ms, latency: 6ms}]
      actuators: [{type: display, latency: 1ms}]
  modules:
    - {name: client, pin: phone}
    - calculator
    - {name: connector, pin: cloud}
  edges:
    - {from: EEG, to: client, length: 3, size: 500B}
    - {tuple: signal,        from: client,     to: calculator, length: 3.5,   size: 500B, per: EEG, selectivity: 90%}
    - {tuple: player state,  from: calculator, to: connector,  length: 1,     size: 1KB,  every: 100ms}
    - {tuple: concentration, from: calculator, to: client,     length: 0.014, size: 500B, per: signal, down: true}
    - {tuple: game state,    from: connector,  to: client,     length: 0.028, size: 1KB,  every: 100ms, down: true}
    - {tuple: own update,    from: client,     to: display,    size: 500B, per: concentration}
    - {tuple: game update,   from: client,     to: display,    size: 500B, per: game state}
  loops:
    - {name: reaction, path: [EEG, client, calculator, client, display]}
  placements: [edge_ward, cloud_only]
