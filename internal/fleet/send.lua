#!lua flags=allow-oom
-- Adds to an inbox a message of kind ARGV[1], from member ARGV[2], with body ARGV[3].
-- A message that is lost, or comes twice, only costs time.
redis.call('XADD', KEYS[1], 'MAXLEN', '~', '1024', '*', 'k', ARGV[1], 'f', ARGV[2], 'b', ARGV[3])
redis.call('PEXPIRE', KEYS[1], '10000')
return 0
