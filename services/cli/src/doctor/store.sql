-- What can be checked once the store has all its migrations.
with tied as (
  select string_agg(format('%s (on %s)', dependents, nspname), ', ') as dependents
  from pg_namespace, foldline.dependents_of(nspname) dependents where nspname ~ '^foldline_' and dependents is not null
), filtered as (
  select string_agg(oid::regclass::text, ', ') as tables from pg_class
  where relnamespace = 'foldline'::regnamespace and relkind = 'r' and row_security_active(oid)
)
select fact.* from tied, filtered, foldline.store, lateral (values
  ('may make views', coalesce((select has_schema_privilege(oid, 'create') from pg_namespace where nspname = view_schema), false),
   format('to migrate or project into Postgres as %1$I: grant create on schema %2$I to %1$I', current_user, view_schema)),
  ('sees every row', tables is null,
   format('row-level security hides rows of %s from %I; turn it off there, and put it on the read models', tables, current_user)),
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
