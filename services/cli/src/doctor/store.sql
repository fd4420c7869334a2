-- What can be checked once the store has all its migrations.
with tied as (
  select string_agg(format('%s (on %s)', dependents, nspname), ', ') as dependents
  from pg_namespace, foldline.dependents_of(nspname) dependents where nspname ~ '^foldline_' and dependents is not null
), served as (
  select t.oid, t.relname, t.relrowsecurity, t.relforcerowsecurity, v.reloptions, format('%I.%I', s.source_schema, s.name) as name
  from foldline.served_tables s cross join foldline.store
  join pg_class t on (t.relname, t.relnamespace) = (s.name, to_regnamespace(s.source_schema))
  join pg_class v on (v.relname, v.relnamespace) = (s.name, to_regnamespace(quote_ident(view_schema)))
), filtered as (
  -- Of the models, only those that this role writes: a reader is meant to see a part.
  select string_agg(name, ', ') as tables
  from (select oid, oid::regclass::text from pg_class where relnamespace = 'foldline'::regnamespace and relkind = 'r'
        union all select oid, name from served where has_table_privilege(oid, 'insert')) own (oid, name)
  where row_security_active(oid) and not exists (
    select from pg_policy, unnest(polroles) role
    where polrelid = own.oid and polcmd = '*' and pg_get_expr(polqual, polrelid) = 'true' and (role = 0 or pg_has_role(role, 'usage')))
), bypassed as (
  select string_agg(quote_ident(relname), ', ') as views from served
  where relrowsecurity and not relforcerowsecurity and not exists (
    select from pg_options_to_table(reloptions) where case option_name when 'security_invoker' then option_value::boolean end)
)
select fact.* from tied, filtered, bypassed, foldline.store, lateral (values
  ('may make views', coalesce((select has_schema_privilege(oid, 'create') from pg_namespace where nspname = view_schema), false),
   format('to migrate or project into Postgres as %1$I: grant create on schema %2$I to %1$I', current_user, view_schema)),
  ('sees every row', tables is null,
   format('row-level security hides rows of %s from %I; give that role a policy for all, using (true)', tables, current_user)),
  ('policies bind', views is null,
   format('the view %s reads its table as the owner, whom no policy binds; alter view … set (security_invoker)', views)),
  ('events are guarded',
   exists (select from pg_trigger where tgrelid = 'foldline.events'::regclass and tgname = 'append_only' and tgenabled in ('O', 'A')),
   'alter table foldline.events enable trigger append_only; then run `foldline verify`, in case events were changed'),
  ('events have positions', not foldline.hides_events(),
   'some were appended while the sequence was behind, and no projection has seen them; run `foldline migrate`'),
  ('sequence', (select seqcache = 1 and seqincrement > 0 from pg_sequence where seqrelid = 'foldline.events_seq_seq'::regclass),
   'alter table foldline.events alter seq set cache 1 set increment 1; then run `foldline migrate`'),
  ('objects on generations', dependents is null,
   format('a rebuild would leave behind %s; drop that, or move it to the read model''s view', dependents))
) fact
