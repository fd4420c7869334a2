do $$ begin
  perform pg_advisory_xact_lock(hashtext('foldline.create_schema'));
  if not exists (select from pg_namespace where nspname = 'foldline') then
    create schema foldline;
    -- Default privileges would open the events to whoever they name.
    execute coalesce((
      select 'revoke all on schema foldline from ' || string_agg(case grantee when 0 then 'public' else grantee::regrole::text end, ', ')
      from pg_namespace, aclexplode(nspacl) where nspname = 'foldline' and grantee <> nspowner), '');
  elsif to_regclass('foldline.events') is not null and to_regclass('foldline.migrations') is not null then
    if not exists (select from foldline.migrations) then
      raise exception using errcode = 'FL400', message =
        'the schema foldline has its tables and none of its rows, as after a dump of the schema alone; drop it, the schemas '
        'foldline_… and the models'' views, leave them out of such dumps, and migrate again';
    end if;
  end if;
end $$;
