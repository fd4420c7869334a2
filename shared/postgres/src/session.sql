do $$ begin
  -- Only a direct connection passes its start-up settings on. Behind a pooler, the session may be an application's next.
  if (select source from pg_settings where name = 'DateStyle') <> 'client' then
    return;
  end if;

  -- These only steady the plans. Foldline's queries all have an index. A scan that was planned while a table was small
  -- would be slow later, and planning or compiling anew for each call costs more than most calls do.
  set enable_seqscan = off;
  set enable_bitmapscan = off;
  set jit = off;
  set max_parallel_workers_per_gather = 0;
  set plan_cache_mode = force_generic_plan;

  -- A role or a database may have other defaults. Foldline bounds its own waits, and some of its work is rightly long.
  set statement_timeout = 0;
  set lock_timeout = 0;
  set idle_in_transaction_session_timeout = 0;
  set idle_session_timeout = 0;
  if current_setting('server_version_num')::int >= 170000 then
    set transaction_timeout = 0;
  end if;
  set default_transaction_isolation = 'read committed';
  set standard_conforming_strings = on;
  set array_nulls = on;
  set transform_null_equals = off;
  set quote_all_identifiers = off;
  set intervalstyle = postgres;
  set client_min_messages = warning;

  begin
    -- sqlx gives up a query by closing its socket, which a backend that waits for a lock would never notice.
    set client_connection_check_interval = '1s';
  exception when invalid_parameter_value then
    -- Not every operating system can.
    null;
  end;
end $$;
