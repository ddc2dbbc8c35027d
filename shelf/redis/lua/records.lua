-- The operations on one set of records. The rules at the top of common.lua apply.
--
-- A set is a hash with these fields:
--
--   :NAME      a record
--   revision   the number of swaps so far
--   token      the random token of the last swap
--   swapN      in a large set, a summary of one of the last swaps, so that a reader can fetch only what has changed
--
-- A summary is a JSON array: the revision that the swap made, the token of the swap before, and the names that it changed.

local key, ops = KEYS[1], {}

local max_summaries = 1024

local function summary_field(revision)
  return 'swap' .. revision % max_summaries
end

-- Returns what has changed since the swap that has the revision `since` and the given token, as pairs of
-- a field and a value. Returns nil if the summaries cannot tell.
local function changes(since, token, revision)
  if token == '' or since >= revision or revision - since > max_summaries then
    return nil
  end
  local fields = {'since', '', 'revision', revision .. '', 'token', redis.call('HGET', key, 'token')}
  local listed = {}
  for swap = since + 1, revision do
    local summary = cjson.decode(redis.call('HGET', key, summary_field(swap)) or '[]')
    local missing = summary[1] ~= swap
    local follows_other_swap = swap == since + 1 and summary[2] ~= token
    if missing or follows_other_swap then
      return nil
    end
    for i = 3, #summary do
      local name = summary[i]
      if not listed[name] then
        listed[name] = true
        local value = redis.call('HGET', key, ':' .. name)
        if value then
          fields[#fields + 1] = ':' .. name
          fields[#fields + 1] = value
        else
          fields[#fields + 1] = 'deleted'
          fields[#fields + 1] = name
        end
      end
    end
  end
  return fields
end

-- Returns nothing if the set still has the revision and token that the caller knows. Otherwise it returns
-- the changes since the store's cached copy if it can, and the whole hash if it cannot.
function ops.records()
  local known_revision, known_token = ARGV[2], ARGV[3]
  local cached_revision, cached_token = tonumber(ARGV[4]), ARGV[5]
  local revision, token = unpack(redis.call('HMGET', key, 'revision', 'token'))
  revision = revision or '0'
  if revision == known_revision and (token or '') == known_token then
    return {}
  end
  local fields = changes(cached_revision, cached_token, tonumber(revision)) or redis.call('HGETALL', key)
  if #fields == 0 then
    return {'revision', '0'}
  end
  return fields
end

-- Changes the set, if it has the expected revision and token. An empty expected token matches any.
-- From ARGV[7] on come the names to delete, and then pairs of a name and a value to store.
function ops.swap()
  local expected_revision, expected_token, new_token = ARGV[2], ARGV[3], ARGV[4]
  local large_set, deletions = tonumber(ARGV[5]), tonumber(ARGV[6])
  local revision, token = unpack(redis.call('HMGET', key, 'revision', 'token'))
  if token == new_token then
    return 0 -- This is the last swap again.
  end
  if (revision or '0') ~= expected_revision or (expected_token ~= '' and token ~= expected_token) then
    return redis.error_reply('STALE changed by someone else')
  end

  redis.call('HDEL', key, 'token') -- A full Redis allows the writes after a deletion.
  local summary = {expected_revision + 1, token}
  for i = 7, 6 + deletions do
    redis.call('HDEL', key, ':' .. ARGV[i])
    summary[#summary + 1] = ARGV[i]
  end
  for i = 7 + deletions, #ARGV, 2 do
    redis.call('HSET', key, ':' .. ARGV[i], ARGV[i + 1])
    summary[#summary + 1] = ARGV[i]
  end
  -- A summary is worth keeping only for a small change to a large set.
  if #summary < large_set and redis.call('HLEN', key) >= large_set then
    redis.call('HSET', key, summary_field(summary[1]), cjson.encode(summary))
  end
  redis.call('HSET', key, 'token', new_token)
  return redis.call('HINCRBY', key, 'revision', 1)
end

return ops[ARGV[1]]()
