-- Sets or deletes KEYS[1] if it still has the old value. Returns 1 if it did.
local has_old, old, has_next, next_value, ttl_ms = ARGV[1] == '1', ARGV[2], ARGV[3] == '1', ARGV[4], ARGV[5]

if redis.call('GET', KEYS[1]) ~= (has_old and old) then
  return 0
end
if has_next then
  redis.call('SET', KEYS[1], next_value, 'PX', ttl_ms)
else
  redis.call('DEL', KEYS[1])
end
return 1
