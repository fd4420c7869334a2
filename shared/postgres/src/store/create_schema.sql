do $$ begin
  perform pg_advisory_xact_lock(hashtext('foldline.create_schema'));
  if not exists (select from pg_namespace where nspname = 'foldline') then
    create schema foldline;
    -- Default privileges would open the events to whoever they name.
    execute coalesce((
      select 'revoke all on schema foldline from ' || string_agg(case grantee when 0 then 'public' else grantee::regrole::text end, ', ')
      from pg_namespace, aclexplode(nspacl) where nspname = 'foldline' and grantee <> nspowner), '');
  end if;
end $$;
