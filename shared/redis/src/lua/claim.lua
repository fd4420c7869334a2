-- ARGV: the claim that was found, or '', and the new one. Returns whether it was stored.
if (redis.call('HGET', owner, 'claim') or '') ~= ARGV[1] then
  return 0
end
redis.call('HSET', owner, 'claim', ARGV[2])
return 1
