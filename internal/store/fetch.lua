
-- MGET that also takes the lease of a key that holds nothing, and then answers with its serial.
-- ARGV: the lease time, then for each key its claimant, or '' to only read it.
local found = redis.call('MGET', unpack(KEYS))
local _, deadline, serial = terms()
local before, after = frame(deadline, serial)
for i, key in ipairs(KEYS) do
  if not found[i] and ARGV[1 + i] ~= '' then
    found[i] = redis.call('SET', key, before .. ARGV[1 + i] .. after, 'NX', 'PX', ARGV[1]) and serial
  end
end
return found
