#!lua
-- Sets field ARGV[1] of a snapshot to ARGV[2], and keeps the snapshot for ARGV[3] ms. Part 0 starts it afresh.
if ARGV[1] == '0' then
  redis.call('UNLINK', KEYS[1])
end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[3])
return 0
