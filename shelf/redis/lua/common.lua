-- This file is put before append.lua, shelf.lua and bodies.lua. The package comment in store.go describes their keys.
--
-- These rules hold for all the scripts here. ARGV[1] names an operation. Each operation may be repeated without harm,
-- because a client that loses an answer sends its command again. A script is never rolled back, so each operation
-- makes all its checks before its first write. A full Redis refuses a script only if that first write could use
-- more memory, so every operation that must work on a full Redis begins its writes with a deletion.

local ops = {}

-- An operation reads its arguments in order, with next_arg and number_arg.
local last_arg = 1

local function next_arg()
  last_arg = last_arg + 1
  return ARGV[last_arg]
end

local function number_arg()
  last_arg = last_arg + 1
  return tonumber(ARGV[last_arg])
end

-- Lua itself would write a large number with an exponent.
local function integer_text(number)
  return string.format('%d', number)
end

local flow_removed = 'REMOVED the flow is gone'
local body_lost = 'ERR a large body was lost before its message was appended'

-- The hash of key owners has a value for each live key: the origin of the ticket that owns the key, in 32 digits, and then
-- the number at which the key's first ticket stands in the log. This returns those two parts.
local function split_key_owner(value)
  return value:sub(1, 32), value:sub(33)
end

-- Reports whether a file is still reserved for its upload. A score of zero means that a sweep may have deleted it.
local function is_reserved(garbage, file)
  return (tonumber(redis.call('ZSCORE', garbage, file)) or 0) > 0
end

-- Deletes a body from Redis, and leaves its file, if it has one, to the next sweep.
local function discard_body(body, bodies, garbage)
  local file = redis.pcall('HGET', body, 'file') -- With pcall, a damaged body can be deleted too.
  redis.call('UNLINK', body)
  redis.call('SREM', bodies, body)
  if type(file) == 'string' then
    redis.call('ZADD', garbage, 0, file)
  end
end

