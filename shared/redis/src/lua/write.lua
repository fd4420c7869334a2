-- ARGV: these six, then for each change: id, version, the version that it repairs or '', sets, the number of fields,
-- and each field's name and value. The mark is '' in all but the last call of a write.
local key_start, key_end, generation, writer, least_count, mark = unpack(ARGV, 1, 6)

-- `unpack` is limited to a few thousand values. This must be even.
local ARGUMENTS_AT_ONCE = 1000

local function is_below(one, other)
  return #one < #other or (#one == #other and one < other)
end

local function counts(version, repairs, old_generation, old_version)
  if is_below(generation, old_generation) then
    return false
  end
  return repairs == old_version
    or is_below(old_version, version)
    or (version == old_version and generation ~= old_generation)
end

local function replace_hash(key, first, last)
  redis.call('DEL', key)
  for from = first, last, ARGUMENTS_AT_ONCE do
    redis.call('HSET', key, unpack(ARGV, from, math.min(from + ARGUMENTS_AT_ONCE - 1, last)))
  end
end

local function move(id, old_sets, sets)
  for _, set in ipairs(keys_in(old_sets)) do
    if type_of(set) == 'set' then
      redis.call('SREM', set, id)
    end
  end
  for _, set in ipairs(keys_in(sets)) do
    join(set, id)
  end
end

if not is_created() then
  return redis.error_reply('LOST the keys of this model are gone')
end
local old_count = string.match(redis.call('HGET', marks, writer) or '', '^%d+') or '0'
if is_below(old_count, least_count) then
  return redis.error_reply('LOST earlier writes are gone')
end

local at, arguments = 7, #ARGV
while at < arguments do
  local id, version, repairs, sets, fields = unpack(ARGV, at, at + 4)
  local last = at + 4 + 2 * tonumber(fields)
  local old_generation, old_version, old_sets = record_of(id)
  if counts(version, repairs, old_generation, old_version) then
    replace_hash(key_start .. id .. key_end, at + 5, last)
    if sets ~= old_sets or generation ~= old_generation then
      move(id, old_sets, sets)
    end
    if version == '0' then
      redis.call('HDEL', streams, id)
    else
      redis.call('HSET', streams, id, generation .. ' ' .. version .. ' ' .. sets)
    end
  end
  at = last + 1
end

if mark ~= '' and not is_below(string.match(mark, '^%d+'), old_count) then
  redis.call('HSET', marks, writer, mark)
end
