if not is_created() then
  -- Marks must not outlive the versions that they vouch for.
  redis.call('DEL', marks)
  if type_of(streams) ~= 'hash' then
    redis.call('DEL', streams)
  end
  redis.call('HSET', streams, CREATED, '')
end
