-- The operations on a shelf's large bodies. The rules at the top of common.lua apply, and sweep.go tells the life of a file.

local meta, bodies, garbage, removed_bodies, body = unpack(KEYS)

-- Reserves a file until a deadline, unless the body goes into chunks. Returns the shelf's generation, and '1' if there is
-- already a body of this name.
function ops.begin_upload()
  local file, deadline = next_arg(), next_arg()
  local generation, removed = unpack(redis.call('HMGET', meta, 'generation', 'removed'))
  if removed then
    return redis.error_reply(flow_removed)
  end
  redis.call('HINCRBY', meta, 'uploads', 1) -- A full Redis refuses this write, and the caller's WAIT needs one.
  if file ~= '' and redis.call('HGET', body, 'file') ~= file then
    redis.call('ZADD', garbage, 'NX', deadline, file)
  end
  return {generation or '', tostring(redis.call('EXISTS', body))}
end

-- Moves the deadline of a file that is still reserved.
function ops.extend_upload()
  local file, deadline = next_arg(), next_arg()
  if not is_reserved(garbage, file) then
    return 0
  end
  redis.call('ZREM', garbage, file)
  return redis.call('ZADD', garbage, deadline, file)
end

-- Makes a body whole, so that an append may claim it within `seconds`. It has a file, or else so many chunks.
function ops.finish_upload()
  local generation, seconds, sums, file, chunks = next_arg(), next_arg(), next_arg(), next_arg(), next_arg()
  if (redis.call('HGET', meta, 'generation') or '') ~= generation then
    return redis.error_reply(flow_removed)
  end
  if redis.call('HEXISTS', body, 'generation') == 1 then
    return 0 -- This is the same call again.
  end
  if redis.call('HLEN', body) ~= tonumber(chunks) or (file ~= '' and not is_reserved(garbage, file)) then
    return redis.error_reply(body_lost)
  end
  if file == '' then
    redis.call('HSET', body, 'generation', generation, 'sums', sums, 'chunks', chunks)
  else
    redis.call('HSET', body, 'generation', generation, 'sums', sums, 'file', file)
  end
  return redis.call('EXPIRE', body, seconds)
end

-- Deletes a body. The argument is the file of an upload that has failed, or empty.
function ops.discard()
  local file = next_arg()
  discard_body(body, bodies, garbage)
  if file ~= '' then
    redis.call('ZADD', garbage, 0, file)
  end
  return 0
end

-- Discards up to `limit` of the bodies that the flow had when it was removed. They share the declared keys' hash tag.
-- Returns how many such bodies are left, how many files are due at `now`, and whether the shelf has any body or file at all.
function ops.tidy()
  local limit, now = next_arg(), next_arg()
  for _, key in ipairs(redis.call('SPOP', removed_bodies, limit)) do
    discard_body(key, bodies, garbage)
  end
  return {
    redis.call('SCARD', removed_bodies),
    redis.call('ZCOUNT', garbage, 0, now),
    redis.call('EXISTS', bodies, garbage, removed_bodies),
  }
end

-- Returns up to `limit` files that are due at `now`, and makes sure that no append can claim them.
function ops.condemn_files()
  local limit, now = next_arg(), next_arg()
  local files = redis.call('ZRANGEBYSCORE', garbage, 0, now, 'LIMIT', 0, limit)
  for _, file in ipairs(files) do
    redis.call('ZREM', garbage, file) -- A full Redis then allows the next write, and the caller's WAIT has one to cover.
    redis.call('ZADD', garbage, 0, file)
  end
  return files
end

-- Forgets the files in the arguments, which have been deleted.
function ops.forget_files()
  return redis.call('ZREM', garbage, unpack(ARGV, 2))
end

return ops[ARGV[1]]()
