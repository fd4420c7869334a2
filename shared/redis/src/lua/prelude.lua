-- `streams` maps a stream's id to "<generation> <version> <JSON array of the sets that it joined>".
-- `marks` maps "<generation> <writer>" to "<count> <witness as JSON>".
-- Numbers stay decimal text throughout, since Lua's own are doubles.
local streams, marks = KEYS[1], KEYS[2]

-- A field of `streams` that no id can be. It tells a model that is empty from one that was deleted.
local CREATED = '\0created'

local function type_of(key)
  return redis.call('TYPE', key).ok
end

local function is_created()
  local marks_type = type_of(marks)
  return (marks_type == 'hash' or marks_type == 'none')
    and type_of(streams) == 'hash'
    and redis.call('HEXISTS', streams, CREATED) == 1
end

-- Returns the generation, the version and the sets. A record that is absent or spoiled counts as never written.
local function parse_record(record)
  local generation, version, sets = string.match(record or '', '^(%d+) (%d+) (%[.*%])$')
  return generation or '0', version or '0', sets or '[]'
end

local function record_of(id)
  return parse_record(redis.call('HGET', streams, id))
end

local function keys_in(sets)
  local is_json, keys = pcall(cjson.decode, sets)
  return is_json and keys or {}
end

local function join(set, id)
  if type_of(set) ~= 'set' then
    redis.call('DEL', set)
  end
  redis.call('SADD', set, id)
end

