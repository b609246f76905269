-- Gives a member a slot in the sorted set KEYS[1], whose scores are expiry times. Returns 1 if it did.
local pool, member, limit, ttl_ms = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local expiry = redis.call('ZSCORE', pool, member)
local renewing = expiry and tonumber(expiry) > now
if not renewing and redis.call('ZCOUNT', pool, now + 1, '+inf') >= limit then
  return 0
end
-- A full server refuses only a script's first write, so the one that takes room goes first.
redis.call('ZADD', pool, now + ttl_ms, member)
redis.call('ZREMRANGEBYSCORE', pool, '-inf', now)
if redis.call('PTTL', pool) < ttl_ms then
  redis.call('PEXPIRE', pool, ARGV[3])
end
return 1
