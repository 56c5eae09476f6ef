#!lua
-- Returns the token at each key, after making it if there is none and giving it at least ARGV[1] ms to live.
-- ARGV[1+i] is the random part to use if KEYS[i] needs one.
local time = redis.call('TIME')
local life = tonumber(ARGV[1])
local wanted = time[1] * 1000 + math.floor(time[2] / 1000) + life
local tokens = {}
for i, key in ipairs(KEYS) do
  local token = redis.pcall('GET', key)
  local random, expires = ARGV[1 + i], 0
  if type(token) == 'string' and #token == 16 then
    random, expires = struct.unpack('<c8i8', token)
  end
  if expires < wanted then
    token = struct.pack('<c8i8', random, wanted)
    redis.call('SET', key, token, 'PX', ARGV[1])
  end
  tokens[i] = token
end
return tokens
