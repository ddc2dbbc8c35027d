-- The operations on one shelf. ARGV[1] names one, and each may be repeated without harm, because a
-- client that loses an answer sends its command again.
--
-- A script is never rolled back, so each operation checks all before its first write. A full Redis
-- refuses a script only if that first write could grow it, so all but append begin with a deletion.

local meta, log, pages, due, entries, places, bodies = unpack(KEYS, 1, 7)
local extra_keys = 7 -- KEYS past these are the operation's own

local cursor = 1
local function arg()
  cursor = cursor + 1
  return ARGV[cursor]
end

local function count()
  return tonumber(arg())
end

local function text(number)
  return string.format('%d', number)
end

local function get(...)
  return unpack(redis.call('HMGET', meta, ...))
end

local function allow_when_full()
  redis.call('HDEL', meta, '')
end

local stale = redis.error_reply('STALE changed by someone else')

-- A crash or a failover can take back writes, after which numbers are given out again. So the last
-- page that a dispatcher has seen must still be there, unless a commit has covered it.
local function log_intact(seen_id, seen_end, seen_at)
  if tonumber(seen_end) <= (tonumber((get('seen'))) or 0) then
    return true
  end
  local page = redis.call('XRANGE', pages, seen_id, seen_id)[1]
  return page ~= nil and page[2][2] == seen_at
end

local function data_of(page)
  return redis.call('XRANGE', log, page[1], page[1])[1][2][2]
end

local ops = {}

function ops.append()
  local serial, now, writer, inbox, flow = count(), arg(), arg(), arg(), arg()
  local receipt_key = KEYS[extra_keys + 1]
  local last = redis.call('GET', receipt_key)
  if last and cmsgpack.unpack(last)[1] >= serial then
    redis.call('SET', receipt_key, last, 'EX', 300) -- a write, so that WAIT covers the first one
    return cmsgpack.unpack(last)
  end

  local next_number, bytes, at, owner, removed = get('next', 'bytes', 'at', 'owner', 'removed')
  if removed then
    return redis.error_reply('REMOVED the flow is gone')
  end
  for i = extra_keys + 2, #KEYS do
    if redis.call('HEXISTS', KEYS[i], 'chunks') == 0 then
      return redis.error_reply('ERR a large body was lost before its message was appended')
    end
  end
  next_number, bytes = tonumber(next_number) or 0, tonumber(bytes) or 0
  if not at or tonumber(now) > tonumber(at) then
    at = now
  end

  local receipt = {serial, 0, 0}
  for _ = 1, count() do
    local messages, weight, key, ticket, data = count(), count(), arg(), arg(), arg()
    -- A place is a ticket's origin, in 32 digits, and then its number.
    local place = key ~= '' and redis.call('HGET', places, key)
    if place then
      redis.call('HSET', places, key, ticket .. place:sub(33))
      receipt[#receipt + 1] = ticket .. place:sub(1, 32)
    else
      if key ~= '' then
        redis.call('HSET', places, key, ticket .. text(next_number))
      end
      next_number, bytes = next_number + messages, bytes + weight
      local id = text(next_number) .. '-' .. text(messages)
      redis.call('XADD', log, id, 'd', data)
      redis.call('XADD', pages, id, 'at', at, 'size', #data)
    end
  end
  for i = extra_keys + 2, #KEYS do
    redis.call('PERSIST', KEYS[i])
    redis.call('SADD', bodies, KEYS[i])
  end
  receipt[2], receipt[3] = next_number, bytes
  redis.call('HSET', meta, 'next', text(next_number), 'bytes', text(bytes), 'at', at)
  redis.call('SET', receipt_key, cmsgpack.pack(receipt), 'EX', 300)
  if owner and owner ~= writer then
    redis.call('PUBLISH', inbox .. owner, flow)
  end
  return receipt
end

-- Returns id, time and data of each page, but data only as far as there is room.
function ops.pages()
  local from, limit, room, fence, version = arg(), arg(), count(), arg(), count()
  if fence ~= '' then
    local stored_fence, stored_version = get('fence', 'version')
    if stored_fence ~= fence or (tonumber(stored_version) or 0) < version or not log_intact(arg(), arg(), arg()) then
      return stale
    end
  end
  local found = {}
  for _, page in ipairs(redis.call('XRANGE', pages, from, '+', 'COUNT', limit)) do
    found[#found + 1] = page[1]
    found[#found + 1] = page[2][2]
    room = room - tonumber(page[2][4])
    found[#found + 1] = room >= 0 and data_of(page) or ''
  end
  return found
end

-- Returns id, time and data of each page.
function ops.read()
  local from, room = arg(), count()
  local found = {}
  for _, page in ipairs(redis.call('XRANGE', pages, from, '+', 'COUNT', 64)) do
    found[#found + 1] = page[1]
    found[#found + 1] = page[2][2]
    found[#found + 1] = data_of(page)
    room = room - tonumber(page[2][4])
    if room <= 0 then
      break
    end
  end
  return found
end

-- A slot is a due time and a number, in 16 digits each. Returns the slot that follows (or nothing),
-- and then slot, note and message of each entry.
function ops.due()
  local from, before, limit, room = '[' .. arg(), '(' .. arg(), arg(), count()
  local found = {''}
  for _, slot in ipairs(redis.call('ZRANGEBYLEX', due, from, before, 'LIMIT', 0, limit)) do
    local note, message = unpack(redis.call('HMGET', entries, 'n' .. slot:sub(17), 'm' .. slot:sub(17)))
    found[#found + 1] = slot
    found[#found + 1] = note
    found[#found + 1] = message
    from, room = '(' .. slot, room - #message
    if room <= 0 then
      break
    end
  end
  found[1] = redis.call('ZRANGEBYLEX', due, from, '+', 'LIMIT', 0, 1)[1] or ''
  return found
end

function ops.acquire()
  local holder, fence, owner = arg(), arg(), get('owner')
  for _ = 1, count() do
    if arg() == owner and owner ~= holder then
      return redis.error_reply('OWNED by another process')
    end
  end
  allow_when_full()
  return redis.call('HSET', meta, 'owner', holder, 'fence', fence)
end

function ops.release()
  return get('fence') == arg() and redis.call('HDEL', meta, 'owner', 'fence') or 0
end

function ops.commit()
  local fence, version, state, freed = arg(), count(), arg(), count()
  local seen_id, seen_end, seen_at = arg(), arg(), arg()
  local stored_fence, stored_version, bytes, seen = get('fence', 'version', 'bytes', 'seen')
  stored_version = tonumber(stored_version) or 0
  if stored_fence == fence and stored_version == version then
    return 0
  elseif stored_fence ~= fence or stored_version + 1 ~= version or not log_intact(seen_id, seen_end, seen_at) then
    return stale
  end

  allow_when_full()
  for _ = 1, count() do
    local id = arg()
    redis.call('XDEL', log, id)
    redis.call('XDEL', pages, id)
  end
  for _ = 1, count() do
    local number, from, to, note, message = arg(), arg(), arg(), arg(), arg()
    if from == '' then
      redis.call('HSET', entries, 'm' .. number, message)
    else
      redis.call('ZREM', due, from .. number)
    end
    if to == '' then
      redis.call('HDEL', entries, 'm' .. number, 'n' .. number)
    else
      redis.call('ZADD', due, 0, to .. number)
      redis.call('HSET', entries, 'n' .. number, note)
    end
  end
  for i = extra_keys + 1, #KEYS do
    redis.call('UNLINK', KEYS[i])
    redis.call('SREM', bodies, KEYS[i])
  end
  return redis.call('HSET', meta, 'version', text(version), 'state', state,
    'bytes', text((tonumber(bytes) or 0) - freed), 'seen', text(math.max(tonumber(seen) or 0, tonumber(seen_end))))
end

function ops.redeem()
  local key, number, expected = arg(), arg(), arg()
  local place = redis.call('HGET', places, key)
  if not place or place:sub(33) ~= number then
    return expected
  elseif place:sub(1, 32) == expected then
    redis.call('HDEL', places, key)
  end
  return place:sub(1, 32)
end

-- Returns the keys of the large bodies, for the caller to delete.
function ops.remove()
  local next_number = redis.pcall('HMGET', meta, 'next')[1] -- a damaged shelf must be removable too
  if (tonumber(next_number) or 0) > count() then
    return stale
  end
  redis.call('UNLINK', meta, log, pages, due, entries, places)
  redis.call('HSET', meta, 'removed', 1)
  return redis.call('SMEMBERS', bodies)
end

return ops[ARGV[1]]()
