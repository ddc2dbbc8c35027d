-- The operations on the replicas' leases and queues. The rules at the top of common.lua apply.

local key, ops = KEYS[1], {}

-- Renews a replica's lease, and removes the leases that have run out. The ttl is in microseconds.
-- Returns '1' if the replica was listed before and '0' if not, and then all the members.
function ops.heartbeat()
  local replica, ttl = ARGV[2], tonumber(ARGV[3])
  local time = redis.call('TIME')
  local now = time[1] * 1000000 + time[2]
  local was_member = redis.call('ZREM', key, replica)
  redis.call('ZADD', key, now + ttl, replica)
  redis.call('ZREMRANGEBYSCORE', key, '-inf', now)
  return {tostring(was_member), unpack(redis.call('ZRANGE', key, 0, -1))}
end

-- A replica that cannot subscribe polls a list for its posts. The list exists only while the replica
-- polls. Its first element is a placeholder, because Redis keeps no empty list.

-- Adds the post in ARGV[2] to the list, if there is a list.
function ops.enqueue()
  if redis.call('EXISTS', key) == 0 then
    return 0
  end
  redis.call('LTRIM', key, 0, -1) -- This deletes nothing, but a full Redis then allows the push.
  return redis.call('RPUSH', key, ARGV[2])
end

-- Takes and returns the queued posts, and keeps the list for ARGV[2] milliseconds more. Zero removes the list.
function ops.dequeue()
  local posts = redis.call('LRANGE', key, 1, -1)
  redis.call('DEL', key)
  redis.call('RPUSH', key, '')
  redis.call('PEXPIRE', key, ARGV[2])
  return posts
end

return ops[ARGV[1]]()
