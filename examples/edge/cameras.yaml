# Cameras find motion, and turn to follow what moves. The figures are those of iFogSim's example
# of a surveillance network (Gupta, Dastjerdi, Ghosh and Buyya).
duration: 2s
fog:
  start: 50ms
  nodes:
    - {name: cloud, mips: 44800, downlink: 10MB/s, power: {idle: 1332, busy: 1648}, price: {per_mi: 10}}
    - {name: proxy, parent: cloud, mips: 2800, downlink: 10MB/s, uplink: {bandwidth: 10MB/s, latency: 100ms}}
    - {name: gateway, parent: proxy, count: [1, 4], mips: 2800, downlink: 10MB/s, uplink: {bandwidth: 10MB/s, latency: 2ms}}
    - name: camera
      parent: gateway
      count: 4
      mips: 500
      power: {idle: 82.44, busy: 87.53}
      uplink: {bandwidth: 10MB/s, latency: 2ms}
      sensors: [{type: frame, every: 5ms, latency: 1ms}]
      actuators: [{type: motor, latency: 1ms}]
  modules:
    - object_detector
    - {name: motion_detector, pin: camera}
    - object_tracker
    - {name: user_interface, pin: cloud}
  edges:
    - {from: frame, to: motion_detector, length: 1, size: 20KB}
    - {tuple: video,    from: motion_detector, to: object_detector, length: 2,   size: 2KB,  per: frame}
    - {tuple: object,   from: object_detector, to: user_interface,  length: 0.5, size: 2KB,  per: video, selectivity: 5%}
    - {tuple: location, from: object_detector, to: object_tracker,  length: 1,   size: 100B, per: video}
    - {tuple: aim,      from: object_tracker,  to: motor,           size: 100B,  every: 100ms}
  loops:
    - {name: detection, path: [motion_detector, object_detector, object_tracker]}
    - {name: steering, path: [object_tracker, motor]}
  placements:
    - edge_ward
    - cloud_only
    - {name: split, modules: {object_detector: gateway, object_tracker: proxy}}
