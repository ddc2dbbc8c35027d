-- The operations on one shelf. The package comment in store.go describes its keys.
--
-- These rules hold for all the scripts here. ARGV[1] names an operation. Each operation may be repeated without harm,
-- because a client that loses an answer sends its command again. A script is never rolled back, so each operation
-- makes all its checks before its first write. A full Redis refuses a script only if that first write could use
-- more memory, so every operation that must work on a full Redis begins its writes with a deletion.

local meta, log, pages, due, entries, key_owners, bodies = unpack(KEYS, 1, 7)
local shelf_keys = 7 -- Any further KEYS belong to the operation.
local receipt_seconds = 300 -- An append can be repeated for this long.

-- An operation reads its arguments in order, with next_arg and number_arg.
local last_arg = 1
local function next_arg()
  last_arg = last_arg + 1
  return ARGV[last_arg]
end

local function number_arg()
  return tonumber(next_arg())
end

-- Lua itself would write a large number with an exponent.
local function integer_text(number)
  return string.format('%d', number)
end

local function get_meta(...)
  return unpack(redis.call('HMGET', meta, ...))
end

-- Deletes nothing, but a full Redis then allows the writes that follow.
local function allow_when_full()
  redis.call('HDEL', meta, '')
end

local stale = redis.error_reply('STALE changed by someone else')

-- A page here is an entry of the stream `pages`, as XRANGE returns it: {id, {'at', time, 'size', bytes}}.
local function time_of(page)
  return page[2][2]
end

local function size_of(page)
  return tonumber(page[2][4])
end

local function data_of(page)
  return redis.call('XRANGE', log, page[1], page[1])[1][2][2]
end

-- A crash or a failover can take back writes, after which numbers are given out again. So the last
-- page that a dispatcher has seen must still be there, unless a commit has covered it.
local function log_intact(seen_id, seen_end, seen_at)
  if tonumber(seen_end) <= (tonumber((get_meta('seen'))) or 0) then
    return true
  end
  local page = redis.call('XRANGE', pages, seen_id, seen_id)[1]
  return page ~= nil and time_of(page) == seen_at
end

-- The hash key_owners has a value for each live key: the origin of the ticket that owns the key, in 32 digits, and then
-- the number at which the key's first ticket stands in the log. This returns those two parts.
local function split_key_owner(value)
  return value:sub(1, 32), value:sub(33)
end

local ops = {}

-- The log ----------------------------------------------------------------------------------------------------------------

-- Appends pages, and returns a receipt, which parseReceipt in log.go reads. The further KEYS are the key of the
-- writer's last receipt, and then the large bodies that the pages claim.
function ops.append()
  local serial, now = number_arg(), next_arg()
  local writer, channel_prefix, flow = next_arg(), next_arg(), next_arg()
  local receipt_key = KEYS[shelf_keys + 1]
  local last = redis.call('GET', receipt_key)
  if last and cmsgpack.unpack(last)[1] >= serial then
    -- This append has been done before. It writes all the same, so that the caller's WAIT covers the first try.
    redis.call('SET', receipt_key, last, 'EX', receipt_seconds)
    return cmsgpack.unpack(last)
  end

  local next_number, bytes, at, owner, removed = get_meta('next', 'bytes', 'at', 'owner', 'removed')
  if removed then
    return redis.error_reply('REMOVED the flow is gone')
  end
  for i = shelf_keys + 2, #KEYS do
    if redis.call('HEXISTS', KEYS[i], 'chunks') == 0 then
      return redis.error_reply('ERR a large body was lost before its message was appended')
    end
  end
  next_number, bytes = tonumber(next_number) or 0, tonumber(bytes) or 0
  if not at or tonumber(now) > tonumber(at) then
    at = now
  end

  local receipt = {serial, 0, 0}
  for _ = 1, number_arg() do
    local messages, weight, key, ticket, data = number_arg(), number_arg(), next_arg(), next_arg(), next_arg()
    local live_key = key ~= '' and redis.call('HGET', key_owners, key)
    if live_key then
      -- The ticket takes over the key, and gets no page of its own.
      local displaced, number = split_key_owner(live_key)
      redis.call('HSET', key_owners, key, ticket .. number)
      receipt[#receipt + 1] = ticket .. displaced
    else
      if key ~= '' then
        redis.call('HSET', key_owners, key, ticket .. integer_text(next_number))
      end
      next_number, bytes = next_number + messages, bytes + weight
      local id = integer_text(next_number) .. '-' .. integer_text(messages)
      redis.call('XADD', log, id, 'd', data)
      redis.call('XADD', pages, id, 'at', at, 'size', #data)
    end
  end
  for i = shelf_keys + 2, #KEYS do
    redis.call('PERSIST', KEYS[i])
    redis.call('SADD', bodies, KEYS[i])
  end
  receipt[2], receipt[3] = next_number, bytes
  redis.call('HSET', meta, 'next', integer_text(next_number), 'bytes', integer_text(bytes), 'at', at)
  redis.call('SET', receipt_key, cmsgpack.pack(receipt), 'EX', receipt_seconds)
  if owner and owner ~= writer then -- Another process dispatches the shelf, and must be woken.
    redis.call('PUBLISH', channel_prefix .. owner, flow)
  end
  return receipt
end

-- Returns the id, time and data of each page. The data is empty once `room` bytes are used up.
-- A caller that gives a fence is the dispatcher, and is first told if its view is out of date.
function ops.pages()
  local from, limit, room, fence, version = next_arg(), next_arg(), number_arg(), next_arg(), number_arg()
  local seen_id, seen_end, seen_at = next_arg(), next_arg(), next_arg()
  if fence ~= '' then
    local stored_fence, stored_version = get_meta('fence', 'version')
    if stored_fence ~= fence or (tonumber(stored_version) or 0) < version or not log_intact(seen_id, seen_end, seen_at) then
      return stale
    end
  end
  local found = {}
  for _, page in ipairs(redis.call('XRANGE', pages, from, '+', 'COUNT', limit)) do
    found[#found + 1] = page[1]
    found[#found + 1] = time_of(page)
    room = room - size_of(page)
    found[#found + 1] = room >= 0 and data_of(page) or ''
  end
  return found
end

-- Returns the id, time and data of each page, until `room` bytes are used up.
function ops.read()
  local from, room = next_arg(), number_arg()
  local found = {}
  for _, page in ipairs(redis.call('XRANGE', pages, from, '+', 'COUNT', 64)) do
    found[#found + 1] = page[1]
    found[#found + 1] = time_of(page)
    found[#found + 1] = data_of(page)
    room = room - size_of(page)
    if room <= 0 then
      break
    end
  end
  return found
end

-- Progress ---------------------------------------------------------------------------------------------------------------

-- The sorted set `due` has a slot for each message in the index: its due time and its number, in 16 digits each.
-- The hash `entries` has the message under 'm' and that number, and the dispatcher's note under 'n' and that number.

-- Returns the slot that follows the entries (or ''), and then the slot, note and message of each entry.
function ops.due()
  local from, before = '[' .. next_arg(), '(' .. next_arg()
  local limit, room = next_arg(), number_arg()
  local found = {''}
  for _, slot in ipairs(redis.call('ZRANGEBYLEX', due, from, before, 'LIMIT', 0, limit)) do
    local number = slot:sub(17)
    local note, message = unpack(redis.call('HMGET', entries, 'n' .. number, 'm' .. number))
    found[#found + 1] = slot
    found[#found + 1] = note
    found[#found + 1] = message
    from = '(' .. slot
    room = room - #message
    if room <= 0 then
      break
    end
  end
  found[1] = redis.call('ZRANGEBYLEX', due, from, '+', 'LIMIT', 0, 1)[1] or ''
  return found
end

-- Makes a replica the shelf's owner, unless the owner is another of the members, which are the last arguments.
function ops.acquire()
  local replica, fence = next_arg(), next_arg()
  local owner = get_meta('owner')
  for _ = 1, number_arg() do
    local member = next_arg()
    if member == owner and owner ~= replica then
      return redis.error_reply('OWNED by another process')
    end
  end
  allow_when_full()
  return redis.call('HSET', meta, 'owner', replica, 'fence', fence)
end

function ops.release()
  local fence = next_arg()
  if get_meta('fence') ~= fence then
    return 0
  end
  return redis.call('HDEL', meta, 'owner', 'fence')
end

-- Applies a commit. The last arguments are the pages to free and the moves. The further KEYS are the bodies to free.
function ops.commit()
  local fence, version, state, freed = next_arg(), number_arg(), next_arg(), number_arg()
  local seen_id, seen_end, seen_at = next_arg(), next_arg(), next_arg()
  local stored_fence, stored_version, bytes, seen = get_meta('fence', 'version', 'bytes', 'seen')
  stored_version = tonumber(stored_version) or 0
  if stored_fence == fence and stored_version == version then
    return 0 -- This is the last commit again.
  end
  if stored_fence ~= fence or stored_version + 1 ~= version or not log_intact(seen_id, seen_end, seen_at) then
    return stale
  end

  allow_when_full()
  for _ = 1, number_arg() do
    local id = next_arg()
    redis.call('XDEL', log, id)
    redis.call('XDEL', pages, id)
  end
  for _ = 1, number_arg() do
    local number, from, to, note, message = next_arg(), next_arg(), next_arg(), next_arg(), next_arg()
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
  for i = shelf_keys + 1, #KEYS do
    redis.call('UNLINK', KEYS[i])
    redis.call('SREM', bodies, KEYS[i])
  end
  return redis.call('HSET', meta, 'version', integer_text(version), 'state', state,
    'bytes', integer_text((tonumber(bytes) or 0) - freed), 'seen', integer_text(math.max(tonumber(seen) or 0, tonumber(seen_end))))
end

-- Keys -------------------------------------------------------------------------------------------------------------------

-- Returns the owner of a ticket's key. If that is the expected owner, the key stops being live.
function ops.claim_key()
  local key, number, expected = next_arg(), next_arg(), next_arg()
  local live_key = redis.call('HGET', key_owners, key)
  if not live_key then
    return expected
  end
  local owner, owner_number = split_key_owner(live_key)
  if owner_number ~= number then
    return expected -- The key has been claimed before, and now belongs to a new request.
  end
  if owner == expected then
    redis.call('HDEL', key_owners, key)
  end
  return owner
end

-- Removal ----------------------------------------------------------------------------------------------------------------

-- Deletes the shelf, unless it has received more than up_to messages. Returns the keys of its large bodies, for the
-- caller to delete.
function ops.remove()
  local up_to = number_arg()
  local next_number = redis.pcall('HMGET', meta, 'next')[1] -- With pcall, a damaged shelf can be removed too.
  if (tonumber(next_number) or 0) > up_to then
    return stale
  end
  redis.call('UNLINK', meta, log, pages, due, entries, key_owners)
  redis.call('HSET', meta, 'removed', 1)
  return redis.call('SMEMBERS', bodies)
end

return ops[ARGV[1]]()
