
-- Ends each lease that is still held. ARGV, for each key: the lease's head, the entry or '', and its life in ms.
-- Answers 0 if the lease was lost, and otherwise its waiters, or 1 if there are none.
local answers = {}
for i, key in ipairs(KEYS) do
  local lease = held(key, ARGV[3 * i - 2])
  answers[i] = 0
  if lease then
    local waiters, covered = '', ''
    if #lease > LEASE then
      waiters, covered = split(lease)
    end
    local entry = ARGV[3 * i - 1]
    if entry ~= '' then
      redis.call('SET', key, entry, 'PX', ARGV[3 * i])
    elseif covered ~= '' then
      redis.call('SET', key, covered, 'KEEPTTL')
    else
      redis.call('UNLINK', key)
    end
    answers[i] = waiters == '' and 1 or waiters
  end
end
return answers
