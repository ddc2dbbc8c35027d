# Three regions, each with its own day and night. Devices say where they are in the header X-Region.
#
# t counts seconds from a local midnight, in winter time. Each region lets 200 messages a second through
# at 14:00 and 10 at 02:00, and loses ten times as many at night. Draw a day of one, from now:
#
#   deviceflow plan examples/timezones.yaml --flow asia --messages 9000000
upstream: http://127.0.0.1:9000
flows:
  - id: asia
    match: {headers: {X-Region: asia}}
    reply: ack
    strategy:
      rate: "105 + 95*cos(2*pi*(t/3600 - 14)/24)"
      start: 2026-01-01 00:00
      time_zone: Asia/Tokyo
      spacing: poisson
      dropout: "6 <= mod(t/3600, 24) < 22 ? 0.02 : 0.2"
  - id: europe
    match: {headers: {X-Region: europe}}
    reply: ack
    strategy:
      rate: "105 + 95*cos(2*pi*(t/3600 - 14)/24)"
      start: 2026-01-01 00:00
      time_zone: Europe/Berlin
      spacing: poisson
      dropout: "6 <= mod(t/3600, 24) < 22 ? 0.02 : 0.2"
  - id: america
    match: {headers: {X-Region: america}}
    reply: ack
    strategy:
      rate: "105 + 95*cos(2*pi*(t/3600 - 14)/24)"
      start: 2026-01-01 00:00
      time_zone: America/Los_Angeles
      spacing: poisson
      dropout: "6 <= mod(t/3600, 24) < 22 ? 0.02 : 0.2"
