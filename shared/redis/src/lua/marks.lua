return is_created() and redis.call('HGETALL', marks)
