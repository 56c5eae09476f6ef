
-- Registers member ARGV[4] for one period, or takes it out if ARGV[6] is 1.
-- ARGV[5], if not empty, is a life of the server that must have an epoch of its own.
local t = redis.pcall('HMGET', members, 'epoch', 'born', 'end', 'wrote', 'life')
local reset = ARGV[5] ~= '' and t[5] ~= ARGV[5]
local epoch, born, length, wrote = open(t[1], t[2], t[3], t[4], reset)
if reset then
  redis.call('HSET', members, 'life', ARGV[5])
end
if ARGV[6] == '1' then
  redis.call('HDEL', members, 'm:' .. ARGV[4])
elseif redis.call('HSET', members, 'm:' .. ARGV[4], now + PERIOD) == 1 then
  read() -- each newcomer clears out the dead
end
redis.call('PEXPIRE', members, IDLE)
redis.call('PEXPIRE', log, IDLE)
return { epoch, length, now, born, wrote, hold(born) }
