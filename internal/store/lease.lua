-- Shared by the lease scripts. entry.go gives the layout.
local HEAD, LEASE, WAITER = 18, 27, 12

-- Returns the time at which a lease taken now runs out, as it is stored, and the time now.
local function deadline()
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  return struct.pack('<d', now + ARGV[1]), now
end

-- Splits a lease into its waiters and the entry that it covers.
local function split(lease)
  local last = LEASE + lease:byte(LEASE) * WAITER
  return lease:sub(LEASE + 1, last), lease:sub(last + 1)
end

-- Returns what a key holds if that is the lease with the given head.
local function held(current, head)
  return current and current:sub(1, HEAD) == head and current
end

-- Stores a lease for at least its own time, without cutting short an entry that it covers.
local function hold(key, lease)
  redis.call('SET', key, lease, 'PX', math.max(redis.call('PTTL', key), tonumber(ARGV[1])))
end
