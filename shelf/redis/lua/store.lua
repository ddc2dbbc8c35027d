-- The operations that concern no single shelf. The rules at the top of shelf.lua apply.

local key, ops = KEYS[1], {}

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- Returns the time, and why Redis would refuse a message, if it would. It writes nothing.
function ops.probe()
  local result = redis.pcall('SET', key, '', 'XX')
  return {microseconds(), type(result) == 'table' and result.err or ''}
end

-- Returns whether the holder had a place, and then all who have one.
function ops.heartbeat()
  local holder, ttl, now = ARGV[2], tonumber(ARGV[3]), microseconds()
  local had_place = redis.call('ZREM', key, holder)
  redis.call('ZADD', key, now + ttl, holder)
  redis.call('ZREMRANGEBYSCORE', key, '-inf', now)
  return {tostring(had_place), unpack(redis.call('ZRANGE', key, 0, -1))}
end

-- A set of records is a hash, in which each name follows a colon.
function ops.records()
  local revision = redis.call('HGET', key, 'revision') or '0'
  if revision == ARGV[2] then
    return {'revision', revision}
  end
  local fields = redis.call('HGETALL', key)
  return #fields > 0 and fields or {'revision', '0'}
end

function ops.swap()
  local revision, token, deletions = ARGV[2], ARGV[3], tonumber(ARGV[4])
  if redis.call('HGET', key, 'token') == token then
    return 0
  elseif (redis.call('HGET', key, 'revision') or '0') ~= revision then
    return redis.error_reply('STALE changed by someone else')
  end
  redis.call('HDEL', key, 'token')
  for i = 5, 4 + deletions do
    redis.call('HDEL', key, ':' .. ARGV[i])
  end
  for i = 5 + deletions, #ARGV, 2 do
    redis.call('HSET', key, ':' .. ARGV[i], ARGV[i + 1])
  end
  redis.call('HSET', key, 'token', token)
  return redis.call('HINCRBY', key, 'revision', 1)
end

-- Returns the stored format, after making it ours if there was none.
function ops.format()
  local format = redis.call('GET', key)
  if not format then
    redis.call('DEL', key)
    redis.call('SET', key, ARGV[2])
  end
  return format or ARGV[2]
end

return ops[ARGV[1]]()
