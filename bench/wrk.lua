-- POSTs random bodies of args[1] bytes, and prints wrk's totals as a last line of JSON.
-- If args[2] is over 0, they are spread over that many paths. If args[3] is "close", no connection is reused.

-- One body sent over and over would compress to nothing on a shelf. So the bodies differ, and
-- repeat only at a distance that no block compressor looks back.
local distance = 4 * 1024 * 1024
local requests, turn = {}, 0

function init(args)
  local size, random = tonumber(args[1]), assert(io.open("/dev/urandom", "rb"))
  local paths, headers = tonumber(args[2]) or 0, args[3] == "close" and {Connection = "close"} or nil
  for i = 1, math.ceil(distance / math.max(size, 256)) do
    local path = paths > 0 and wrk.path .. math.random(0, paths - 1) or nil
    requests[i] = wrk.format("POST", path, headers, random:read(size))
  end
  random:close()
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary)
  local e = summary.errors
  print(string.format('{"answered": %d, "microseconds": %d, "refused": %d, "broken": %d}',
    summary.requests, summary.duration, e.status, e.connect + e.read + e.write + e.timeout))
end
