-- The append, to one shelf or to many. append.go writes its keys and arguments, and reads its reply.

local receipt_seconds = 300 -- An append can be repeated for this long.

local last_key = 1

local function next_key()
  last_key = last_key + 1
  return KEYS[last_key]
end

-- to_wake has the flows that other processes dispatch, by the replica that does.
local to_wake = {}

-- Checks that a shelf may claim some large bodies. Returns an error's text, or nil and a function that claims them.
local function prepare_claim(count, generation)
  local bodies, garbage = next_key(), next_key()
  local files = {}
  for _ = 1, count do
    local body = next_key()
    local uploaded_in, file = unpack(redis.call('HMGET', body, 'generation', 'file'))
    if uploaded_in and uploaded_in ~= generation then
      return flow_removed
    end
    if not uploaded_in or (file and not is_reserved(garbage, file)) then
      return body_lost
    end
    files[body] = file
  end

  return nil, function()
    for body, file in pairs(files) do
      redis.call('PERSIST', body)
      redis.call('SADD', bodies, body)
      if file then
        redis.call('ZREM', garbage, file)
      end
    end
  end
end

-- Makes a ticket the owner of its key. If the key was live, this returns the previous owner, and the ticket needs no page.
local function take_key(key_owners, key, ticket, number)
  local live_key = redis.call('HGET', key_owners, key)
  local displaced
  if live_key then
    displaced, number = split_key_owner(live_key)
  end
  redis.call('HSET', key_owners, key, ticket .. number)
  return displaced
end

-- Appends the pages of one shelf. Returns a receipt, or an error's text.
local function append_to_shelf(now, now_text, writer_fence, writer_version, body_count, page_count)
  local meta, log, pages = next_key(), next_key(), next_key()
  local next_number, bytes, last_at, fence, version, removed =
    unpack(redis.call('HMGET', meta, 'next', 'bytes', 'at', 'fence', 'version', 'removed'))
  if removed then
    return flow_removed
  end
  local refusal, claim_bodies
  if body_count > 0 then
    refusal, claim_bodies = prepare_claim(body_count, redis.call('HGET', meta, 'generation') or '')
    if refusal then
      return refusal
    end
  end

  -- Turning numbers into text is much of what this script costs, so it keeps the texts that it has.
  local next_text, last_at_text = next_number or '0', last_at
  next_number, bytes, last_at = tonumber(next_number) or 0, tonumber(bytes) or 0, tonumber(last_at) or 0
  local at, at_text = now, now_text
  if last_at > now then
    at, at_text = last_at, last_at_text
  end
  local view_confirmed = fence == writer_fence and (tonumber(version) or 0) >= writer_version
  local receipt = {0, 0, at, view_confirmed and last_at or -1}
  for _ = 1, page_count do
    local messages, size, weight, data, sums, key = unpack(ARGV, last_arg + 1, last_arg + 6)
    last_arg = last_arg + 6
    local ticket = key ~= '' and next_arg()
    local displaced = ticket and take_key(next_key(), key, ticket, next_text)
    if displaced then
      receipt[#receipt + 1] = ticket .. displaced
    else
      next_number, bytes = next_number + messages, bytes + weight
      next_text = integer_text(next_number)
      local id = next_text .. '-' .. messages
      redis.call('XADD', log, id, 'd', data, 'sums', sums)
      redis.call('XADD', pages, id, 'at', at_text, 'size', size, 'weight', weight)
    end
  end
  if claim_bodies then
    claim_bodies()
  end
  redis.call('HSET', meta, 'next', next_text, 'bytes', integer_text(bytes), 'at', at_text)

  local owner = fence and fence ~= writer_fence and redis.call('HGET', meta, 'owner')
  if owner then
    to_wake[owner] = to_wake[owner] or {}
    table.insert(to_wake[owner], meta:match('{(.*)}'))
  end
  receipt[1], receipt[2] = next_number, bytes
  return receipt
end

-- Returns a result for each shelf. KEYS[1] keeps the writer's last results. Each shelf's arguments begin with a
-- binary header. That says where the shelf's keys and arguments end, so that a shelf that fails does not disturb the next.
function ops.append()
  local serial, now_text, channel_prefix = number_arg(), next_arg(), next_arg()
  local now = tonumber(now_text)
  local last = redis.call('GET', KEYS[1])
  if last then
    local _, last_serial = cmsgpack.unpack_one(last)
    if last_serial >= serial then
      -- This append has been done before. It writes all the same, so that the caller's WAIT covers the first try.
      redis.call('SET', KEYS[1], last, 'EX', receipt_seconds)
      return (select(2, cmsgpack.unpack(last)))
    end
  end

  local results = {}
  while last_arg < #ARGV do
    local keys_end, args_end, body_count, page_count, version, fence = struct.unpack('>I4I4I4I4I8c16', next_arg())
    local _, result = pcall(append_to_shelf, now, now_text, fence, version, body_count, page_count)
    results[#results + 1] = type(result) == 'table' and result.err or result
    last_key, last_arg = keys_end, args_end
  end
  redis.call('SET', KEYS[1], cmsgpack.pack(serial, results), 'EX', receipt_seconds)
  for owner, flows in pairs(to_wake) do
    redis.call('PUBLISH', channel_prefix .. owner, table.concat(flows, '\n'))
  end
  return results
end

return ops[ARGV[1]]()
