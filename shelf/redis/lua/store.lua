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

-- A holder that cannot subscribe polls a list for its notes. The list exists only while the holder
-- polls, and its first element is a placeholder, since Redis keeps no empty list.
function ops.enqueue()
  if redis.call('EXISTS', key) == 0 then
    return 0
  end
  redis.call('LTRIM', key, 0, -1) -- deletes nothing, but a full Redis then allows the push
  return redis.call('RPUSH', key, ARGV[2])
end

-- Returns the queued notes, and keeps the list for ARGV[2] milliseconds more. Zero removes it.
function ops.dequeue()
  local notes = redis.call('LRANGE', key, 1, -1)
  redis.call('DEL', key)
  redis.call('RPUSH', key, '')
  redis.call('PEXPIRE', key, ARGV[2])
  return notes
end

-- A set of records is a hash, in which each name follows a colon. A large one also notes its last
-- swaps, each as the revision that it made, the token of the swap before, and the names it changed.
local swaps_noted = 1024

local function note_field(revision)
  return 'swap' .. revision % swaps_noted
end

-- Returns what has changed since the swap with that revision and token, or nil if the notes cannot tell.
local function changes(since, token, revision)
  if token == '' or since >= revision or revision - since > swaps_noted then
    return nil
  end
  local fields, seen = {'since', '', 'revision', revision .. '', 'token', redis.call('HGET', key, 'token')}, {}
  for made = since + 1, revision do
    local note = cjson.decode(redis.call('HGET', key, note_field(made)) or '[]')
    if note[1] ~= made or made == since + 1 and note[2] ~= token then
      return nil
    end
    for i = 3, #note do
      local name = note[i]
      if not seen[name] then
        local value = redis.call('HGET', key, ':' .. name)
        fields[#fields + 1] = value and ':' .. name or 'deleted'
        fields[#fields + 1] = value or name
        seen[name] = true
      end
    end
  end
  return fields
end

-- Returns nothing if the set still has the revision and token that the caller knows.
function ops.records()
  local known, known_token, copy_revision, copy_token = ARGV[2], ARGV[3], tonumber(ARGV[4]), ARGV[5]
  local revision, token = unpack(redis.call('HMGET', key, 'revision', 'token'))
  revision = revision or '0'
  if revision == known and (token or '') == known_token then
    return {}
  end
  local fields = changes(copy_revision, copy_token, tonumber(revision)) or redis.call('HGETALL', key)
  return #fields > 0 and fields or {'revision', '0'}
end

-- An empty expected token matches any.
function ops.swap()
  local revision, expected_token, token = ARGV[2], ARGV[3], ARGV[4]
  local large, deletions = tonumber(ARGV[5]), tonumber(ARGV[6])
  local stored_revision, last = unpack(redis.call('HMGET', key, 'revision', 'token'))
  if last == token then
    return 0
  elseif (stored_revision or '0') ~= revision or expected_token ~= '' and last ~= expected_token then
    return redis.error_reply('STALE changed by someone else')
  end
  redis.call('HDEL', key, 'token')
  local note = {revision + 1, last}
  for i = 7, 6 + deletions do
    redis.call('HDEL', key, ':' .. ARGV[i])
    note[#note + 1] = ARGV[i]
  end
  for i = 7 + deletions, #ARGV, 2 do
    redis.call('HSET', key, ':' .. ARGV[i], ARGV[i + 1])
    note[#note + 1] = ARGV[i]
  end
  if #note < large and redis.call('HLEN', key) >= large then
    redis.call('HSET', key, note_field(note[1]), cjson.encode(note))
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
