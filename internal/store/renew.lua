
-- Extends each lease that is still held. ARGV: the lease time, then each lease's head.
local expires = deadline()
for i, key in ipairs(KEYS) do
  local lease = held(key, ARGV[1 + i])
  if lease then
    hold(key, ARGV[1 + i] .. expires .. lease:sub(LEASE))
  end
end
return 0
