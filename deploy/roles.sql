-- The least privileges in Postgres. docs/operations.md says which service takes which role.
--
-- As an administrator, first:
--   create role foldline_owner login;  create role foldline_service login;
--   create role foldline_api login;    create role foldline_writer;
--   create database shop owner foldline_owner;
-- Then, as foldline_owner, run `foldline migrate` and this file. It is safe to run again.

grant usage on schema foldline to foldline_writer, foldline_service, foldline_api;
-- They check their caller's rights, but for a few that mend a sequence or read a setting.
grant execute on all functions in schema foldline to foldline_writer, foldline_service, foldline_api;

-- An application appends, and can neither change nor delete an event.
grant select, insert on foldline.events, foldline.categories to foldline_writer;

-- Services keep their books, and only read the events.
grant select, insert, update, delete on all tables in schema foldline to foldline_service, foldline_api;
grant usage, update on all sequences in schema foldline to foldline_service;
revoke insert, update, delete on foldline.events, foldline.categories, foldline.migrations from foldline_service;
revoke update, delete on foldline.events, foldline.categories from foldline_api;
revoke insert, update, delete on foldline.migrations from foldline_api;
alter default privileges for role foldline_owner in schema foldline grant select, insert, update, delete on tables to foldline_service;
alter default privileges for role foldline_owner in schema foldline grant select on tables to foldline_api;

-- The API also reads the order models and writes orders inline. Each rebuild carries these grants over, so it needs
-- no default privileges.
alter default privileges for role foldline_owner revoke usage on schemas from foldline_api;
alter default privileges for role foldline_owner revoke select, insert, update, delete on tables from foldline_api;
do $$
declare
  model record;
begin
  for model in select * from foldline.served_tables where projection in ('stats', 'stock') loop
    if not has_schema_privilege('foldline_api', (select view_schema from foldline.store), 'usage') then
      execute format('grant usage on schema %s to foldline_api', foldline.view_schema());
    end if;
    execute format('grant select on %s to foldline_api', foldline.view_name(model.name));
    if model.projection = 'stats' then
      execute format('grant usage on schema %1$I to foldline_api;
                      grant select, insert, update, delete on all tables in schema %1$I to foldline_api', model.source_schema);
    end if;
  end loop;
end $$;
