-- The operations on the store as a whole. The rules at the top of shelf.lua apply.

local key, ops = KEYS[1], {}

-- Returns the time in microseconds, and why Redis would refuse a message, if it would. It writes nothing.
function ops.probe()
  local result = redis.pcall('SET', key, '', 'XX') -- The key never exists.
  local refusal = type(result) == 'table' and result.err or ''
  local time = redis.call('TIME')
  return {time[1] * 1000000 + time[2], refusal}
end

-- Returns the stored format. If there is none, it first stores the format in ARGV[2].
function ops.format()
  local format = redis.call('GET', key)
  if not format then
    redis.call('DEL', key) -- This deletes nothing, but a full Redis then allows the write.
    redis.call('SET', key, ARGV[2])
  end
  return format or ARGV[2]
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
