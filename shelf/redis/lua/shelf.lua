-- The operations of a shelf's dispatcher. The rules at the top of common.lua apply.

local meta, log, pages, due, entries, key_owners, bodies, garbage = unpack(KEYS, 1, 8)
local shelf_keys = 8 -- Any further KEYS belong to the operation.

local function get_meta(...)
  return unpack(redis.call('HMGET', meta, ...))
end

-- Deletes nothing, but a full Redis then allows the writes that follow.
local function allow_when_full()
  redis.call('HDEL', meta, '')
end

local stale = redis.error_reply('STALE changed by someone else')

-- A page here is an entry of the stream `pages`, as XRANGE returns it: {id, {'at', time, 'size', bytes, 'weight', weight}}.
local function time_of(page)
  return page[2][2]
end

local function size_of(page)
  return tonumber(page[2][4])
end

-- Adds five fields for a page to the list `found`: its id, time and weight, and then its data and checksums if those
-- are wanted. A page of format 1 has no weight and no checksums.
local function describe(found, page, with_data)
  local contents = {false, false, false, ''}
  if with_data then
    local entry = redis.call('XRANGE', log, page[1], page[1])[1]
    contents = entry and entry[2] or {'d', ''}
  end
  local last = #found
  found[last + 1], found[last + 2], found[last + 3] = page[1], time_of(page), page[2][6] or page[2][4]
  found[last + 4], found[last + 5] = contents[2], contents[4] or ''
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

-- The log ----------------------------------------------------------------------------------------------------------------

-- Describes pages, with their data until `room` bytes are used up.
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
    room = room - size_of(page)
    describe(found, page, room >= 0)
  end
  return found
end

-- Describes pages until they have `wanted` bytes, with their data until `room` bytes are used up.
function ops.read()
  local from, wanted, room = next_arg(), number_arg(), number_arg()
  local found, bytes = {}, 0
  for _, page in ipairs(redis.call('XRANGE', pages, from, '+', 'COUNT', 64)) do
    bytes = bytes + size_of(page)
    describe(found, page, bytes <= room)
    if bytes >= wanted then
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
    found[#found + 1] = note or ''
    found[#found + 1] = message or ''
    from = '(' .. slot
    room = room - #found[#found]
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

-- A damaged message cannot name its large body, so no commit frees that. Once no message is left, no body is needed.
local function discard_bodies_if_empty()
  if redis.call('EXISTS', bodies) == 0 then
    return
  end
  local has_messages = redis.call('EXISTS', entries) == 1 or #redis.call('XRANGE', pages, '-', '+', 'COUNT', 1) > 0
  if has_messages then
    return
  end
  for _, body in ipairs(redis.call('SPOP', bodies, 1000)) do -- They share the declared keys' hash tag.
    discard_body(body, bodies, garbage)
  end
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
  local page_count = number_arg()
  local last_page = last_arg + page_count
  while last_arg < last_page do
    local first = last_arg + 1
    last_arg = math.min(last_arg + 1000, last_page) -- Lua can pass only so many values at once.
    redis.call('XDEL', log, unpack(ARGV, first, last_arg))
    redis.call('XDEL', pages, unpack(ARGV, first, last_arg))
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
    discard_body(KEYS[i], bodies, garbage)
  end
  bytes = (tonumber(bytes) or 0) - freed
  if bytes == 0 then
    discard_bodies_if_empty()
  end
  return redis.call('HSET', meta, 'version', integer_text(version), 'state', state,
    'bytes', integer_text(bytes), 'seen', integer_text(math.max(tonumber(seen) or 0, tonumber(seen_end))))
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

-- Deletes the shelf, unless it has received more than up_to messages. Its large bodies may be many, so they only move
-- to the set in the further key, which the operation `tidy` empties. The new generation refuses the uploads under way.
function ops.remove()
  local up_to, generation = number_arg(), next_arg()
  local removed_bodies = KEYS[shelf_keys + 1]
  local next_number = redis.pcall('HMGET', meta, 'next')[1] -- With pcall, a damaged shelf can be removed too.
  if (tonumber(next_number) or 0) > up_to then
    return stale
  end
  redis.call('UNLINK', meta, log, pages, due, entries, key_owners)
  redis.call('HSET', meta, 'removed', 1, 'generation', generation)
  redis.pcall('SUNIONSTORE', removed_bodies, removed_bodies, bodies)
  return redis.call('UNLINK', bodies)
end

return ops[ARGV[1]]()
