-- The operations on the store as a whole. The rules at the top of common.lua apply.

local key, ops = KEYS[1], {}

-- Returns the time in microseconds, and why Redis would refuse a message, if it would. It writes nothing.
function ops.probe()
  local result = redis.pcall('SET', key, '', 'XX') -- The key never exists.
  local refusal = type(result) == 'table' and result.err or ''
  local time = redis.call('TIME')
  return {time[1] * 1000000 + time[2], refusal}
end

-- Returns the key's value. If there is none, or it is ARGV[3], this first stores ARGV[2].
function ops.settle()
  local value = redis.call('GET', key)
  if value and value ~= ARGV[3] then
    return value
  end
  redis.call('DEL', key) -- A full Redis allows the writes after a deletion.
  redis.call('SET', key, ARGV[2])
  return ARGV[2]
end

-- Lists the flow ARGV[2] for sweeps, at least until the time ARGV[3].
function ops.list_flow()
  redis.call('ZREM', key, '') -- This deletes nothing, but a full Redis then allows the write.
  return redis.call('ZADD', key, 'GT', ARGV[3], ARGV[2])
end

-- Takes the flow ARGV[2] off that list, unless it is listed beyond the time ARGV[3].
function ops.unlist_flow()
  if (tonumber(redis.call('ZSCORE', key, ARGV[2])) or 0) > tonumber(ARGV[3]) then
    return 0
  end
  return redis.call('ZREM', key, ARGV[2])
end

-- Sets the field ARGV[2] of a blob to ARGV[3], even if Redis is full, and returns the blob's number of fields.
-- The blob then expires after ARGV[4] seconds.
function ops.add_blob_field()
  redis.call('HDEL', key, ARGV[2]) -- A full Redis allows the writes after a deletion.
  redis.call('HSET', key, ARGV[2], ARGV[3])
  redis.call('EXPIRE', key, ARGV[4])
  return redis.call('HLEN', key)
end

return ops[ARGV[1]]()
