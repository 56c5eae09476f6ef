
-- Takes the lease of each key, or joins its waiters.
-- ARGV: the lease time, our member id, then for each key the head of our lease and, if the key held
-- anything when we read it, '1' to keep that readable or else '0', and its head.
local GRANTED, HELD, CHANGED, GRANTED_OVER_FOREIGN = 1, 2, 3, 4
local expires, now = deadline()
local tail = expires .. '\0'

local function claim(key, request)
  if #request == HEAD and redis.call('SET', key, request .. tail, 'NX', 'PX', ARGV[1]) then
    return GRANTED
  end
  local mine, keep, seen = request:sub(1, HEAD), request:sub(HEAD + 1, HEAD + 1) == '1', request:sub(HEAD + 2)
  local current = redis.pcall('GET', key)
  if type(current) ~= 'string' then
    redis.call('SET', key, mine .. tail, 'PX', ARGV[1])
    return current and GRANTED_OVER_FOREIGN or GRANTED
  end

  local head, entry = current:sub(1, HEAD), current
  if head == mine then
    return GRANTED -- this call is being repeated
  end
  if #current >= LEASE and head:sub(1, 2) == mine:sub(1, 2) then
    local waiters
    waiters, entry = split(current)
    -- A lease with another stamp is for a load that an invalidation has overtaken: nobody waits for it.
    if head:sub(11) == mine:sub(11) and struct.unpack('<d', current, HEAD + 1) > now then
      local count = current:byte(LEASE)
      if count < 255 and not waiters:find(ARGV[2], 1, true) then
        redis.call('SET', key, current:sub(1, LEASE - 1) .. string.char(count + 1) .. waiters .. ARGV[2] .. entry, 'KEEPTTL')
      end
      return HELD
    end
  end
  if head ~= seen then
    return CHANGED
  end
  if keep then
    hold(key, mine .. tail .. entry)
  else
    redis.call('SET', key, mine .. tail, 'PX', ARGV[1])
  end
  return GRANTED
end

local answers = {}
for i, key in ipairs(KEYS) do
  answers[i] = claim(key, ARGV[2 + i])
end
return answers
