-- Spends from the budget KEYS[1], as budget.go does. Returns the microseconds to wait, or 0 if it did.
-- The value is a row of slots, oldest first: the times of the first and last cost, and their sum.
local cost, limit, window, slots_per_window = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3] * 1000, tonumber(ARGV[4])
local SLOT, SIZE = '>ddd', 24
if cost > limit then
  return window
end
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local slots = redis.call('GET', KEYS[1]) or ''

local room = limit - cost
for at = #slots - SIZE + 1, 1, -SIZE do
  local _, last, spent = struct.unpack(SLOT, slots, at)
  if last + window <= now then
    slots = slots:sub(at + SIZE)
    break
  end
  room = room - spent
  if room < 0 then
    return last + window - now
  end
end
if cost == 0 then
  return 0
end

local first, last = now, now
if #slots > 0 then
  local newest_first, newest_last, spent = struct.unpack(SLOT, slots, #slots - SIZE + 1)
  if now - newest_first < window / slots_per_window then
    slots, first, last, cost = slots:sub(1, -SIZE - 1), newest_first, math.max(now, newest_last), cost + spent
  end
end
redis.call('SET', KEYS[1], slots .. struct.pack(SLOT, first, last, cost), 'PX', ARGV[3])
return 0
