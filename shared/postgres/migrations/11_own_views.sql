-- Foldline replaces and drops only the views and tables that it made.

set local lock_timeout = '1s';

-- What Foldline last made the model's view select. A view that selects anything else is someone else's.
alter table foldline.served_tables add view_definition text;

create function foldline.view_name(model text) returns text language sql stable as $$
  select format('%I.%I', view_schema, model) from foldline.store
$$;

create function foldline.definition_of(shown regclass) returns text language sql stable set search_path = pg_catalog as $$
  select pg_get_viewdef(shown)
$$;

create function foldline.is_own_view(model text) returns boolean language plpgsql set search_path = pg_catalog as $$
declare
  made text := (select max(view_definition) from foldline.served_tables where name = model);
  shown text := foldline.definition_of(to_regclass(foldline.view_name(model)));
  scratch text := 'foldline.scratch_' || pg_backend_pid();
begin
  if (made = shown) is not false then
    return coalesce(made = shown, false);
  end if;
  -- Another version of Postgres may spell the same query in another way.
  execute format('create view %s as %s', scratch, made);
  made := foldline.definition_of(scratch::regclass);
  execute format('drop view %s', scratch);
  update foldline.served_tables set view_definition = shown where name = model and made = shown;
  return made = shown;
exception when undefined_table or undefined_column or invalid_schema_name then
  return false;
end $$;

create function foldline.check_views(of_projection text, models text[]) returns void language sql as $$
  select foldline.await_operator(format(
    'cannot serve %s: the %s has the name of a read model, and Foldline did not make it so; rename it, or choose '
    'another schema for the read models with `foldline migrate --view-schema NAME`',
    of_projection, (select type || ' ' || identity from pg_identify_object('pg_class'::regclass, taken, 0))))
  from unnest(models) model, to_regclass(foldline.view_name(model)) taken
  where taken is not null and not foldline.is_own_view(model)
$$;

create function foldline.refuse_write() returns trigger language plpgsql as $$
begin
  raise exception using errcode = 'FL403', hint = 'Append an event instead.',
    message = format('cannot write to %I.%I: it is a read model', tg_table_schema, tg_table_name);
end $$;

create function foldline.guard_view(model text) returns void language plpgsql as $$
declare
  shown regclass := foldline.view_name(model);
begin
  if not exists (select from pg_trigger where tgrelid = shown and tgname = 'read_only') then
    execute format('create trigger read_only instead of insert or update or delete on %s
                    for each row execute function foldline.refuse_write()', shown);
  end if;
  -- Otherwise the view would read its table as the owner, whom no policy binds.
  perform from foldline.served_tables s join foldline.declared_policies p on p.relation = to_regclass(format('%I.%I', s.source_schema, s.name))
  where s.name = model and not exists (
    select from pg_class, pg_options_to_table(reloptions)
    where oid = shown and case option_name when 'security_invoker' then option_value::boolean end);
  if found then
    execute format('alter view %s set (security_invoker)', shown);
  end if;
end $$;

-- For a change of columns by more than additions at the end. It fails if anything of a user's rests on the view.
create function foldline.remake_view(model text, query text) returns void language plpgsql as $$
declare
  public_name text := foldline.view_name(model);
  earlier regclass := public_name;
begin
  if exists (select from pg_trigger where tgrelid = earlier and tgname <> 'read_only')
    or exists (select from pg_rewrite where ev_class = earlier and rulename <> '_RETURN')
  then
    raise dependent_objects_still_exist;
  end if;
  execute format('alter view %s rename to %I', public_name, 'foldline_replaced_' || pg_backend_pid());
  execute format('create view %s %s', public_name, query);
  execute (select format('alter view %s owner to %s; comment on view %1$s is %3$L', public_name, relowner::regrole, obj_description(oid, 'pg_class'))
           from pg_class where oid = earlier);
  execute coalesce((
    select string_agg(format('comment on column %s.%I is %L', public_name, name, col_description(earlier, old.place)), '; ')
    from foldline.columns_of(earlier) old join foldline.columns_of(public_name::regclass) fresh using (name)), '');
  perform foldline.copy_access(earlier, public_name::regclass);
  execute format('drop view %s', earlier);
end $$;

create or replace function foldline.show_model(model text) returns void language plpgsql set search_path = pg_catalog as $$
declare
  public_name text := foldline.view_name(model);
  shown regclass := to_regclass(public_name);
  -- Replacing a view resets the options that are not repeated.
  options text := (select 'with (' || array_to_string(reloptions, ', ') || ')' from pg_class where oid = shown);
  body text := foldline.model_query(model);
  shape regclass;
  kept_columns text;
begin
  if body is null then
    execute format('drop view if exists %s', public_name);
    return;
  end if;
  begin
    execute format('create or replace view %s %s as %s', public_name, options, body);
  exception when invalid_table_definition then
    begin
      perform foldline.remake_view(model, format('%s as %s', options, body));
    exception when dependent_objects_still_exist then
      -- Users' views need the old columns, so those stay, as nulls where they are gone.
      select to_regclass(format('%I.%I', source_schema, name)) into shape from foldline.served_tables where name = model;
      select string_agg(format('%s::%s as %I', coalesce(quote_ident(fresh.name), 'null'), coalesce(old.type, fresh.type), name),
                        ', ' order by old.place, fresh.place)
      into kept_columns from foldline.columns_of(shown) old full join foldline.columns_of(shape) fresh using (name);
      execute format('create or replace view %s %s as select %s from (%s) model', public_name, options, kept_columns, body);
    end;
  end;
  if shown is null then
    perform foldline.make_private(public_name::regclass);
  end if;
  perform foldline.guard_view(model);
  update foldline.served_tables set view_definition = foldline.definition_of(public_name::regclass) where name = model;
end $$;

-- What would fail at the switch, lock readers out after it, or leave a policy reading rows that no longer change.
create function foldline.access_obstacle(of_projection text, in_schema text) returns text
language sql stable set search_path = pg_catalog as $$
  select case
    when not pg_has_role(v.relowner, 'usage')
      then format('the view %s belongs to %s; grant that role to %I, or change the owner', v.oid::regclass, v.relowner::regrole, current_user)
    else format('%s, which owns the view %s, may not read its table; grant it select', v.relowner::regrole, v.oid::regclass) end
  from foldline.tables_in(in_schema) own join pg_class v on v.oid = to_regclass(foldline.view_name(own.name))
  where not (pg_has_role(v.relowner, 'usage') and has_table_privilege(v.relowner, own.relation, 'select'))
  union all
  select format('the policy %I on %s reads %s, which would no longer change; have it read the model''s view', p.polname, p.polrelid::regclass, own.relation)
  from foldline.served_tables s, foldline.tables_in(s.source_schema) own
  join pg_depend d on (d.refclassid, d.refobjid) = ('pg_class'::regclass, own.relation)
  join pg_policy p on (d.classid, d.objid) = ('pg_policy'::regclass, p.oid)
  where s.projection = of_projection and s.name = own.name and foldline.schema_of(p.polrelid) <> s.source_schema
  limit 1
$$;

-- Fails unless readers could be switched to the generation, with no more access than they have.
create function foldline.check_switch(of_projection text, in_schema text, models text[]) returns void language plpgsql as $$
declare
  obstacle text;
begin
  perform foldline.guard_tables(in_schema);
  if not exists (select from foldline.served_tables where projection = of_projection and source_schema = in_schema) then
    perform foldline.check_views(of_projection, models);
    obstacle := foldline.follow_access(of_projection, in_schema);
    obstacle := coalesce(obstacle, foldline.access_obstacle(of_projection, in_schema));
    perform foldline.await_operator(format('cannot serve %s: %s', of_projection, obstacle)) where obstacle is not null;
  end if;
end $$;

create or replace function foldline.serve_tables(of_projection text, in_schema text, tables jsonb) returns void language plpgsql
-- Readers queue behind a switch that waits for a slow reader, so it gives up soon and is tried again.
set lock_timeout = '250ms' as $$
declare
  versions text := format('foldline.%I', of_projection || '_versions');
  wanted text[] := array(select jsonb_object_keys(tables));
  models text[];
begin
  lock table foldline.served_tables in exclusive mode;
  -- A view that its user has made their own is left as it is, for as long as no switch needs it.
  models := array(
    select model from (select name from foldline.served_tables where projection = of_projection union select unnest(wanted)) m (model)
    where to_regclass(foldline.view_name(model)) is null or foldline.is_own_view(model) order by model);
  if exists (select from foldline.served_tables where projection = of_projection and source_schema = in_schema)
    and not exists (select from unnest(models) model where to_regclass(foldline.view_name(model)) is null)
    and to_regclass(versions) is not null
  then
    perform foldline.guard_view(model) from unnest(models) model;
    return;
  end if;
  if in_schema is not null then
    perform foldline.check_switch(of_projection, in_schema, wanted);
  end if;
  delete from foldline.served_tables where projection = of_projection and name <> all (wanted);
  insert into foldline.served_tables select key, of_projection, in_schema, value::int from jsonb_each_text(tables)
  on conflict (name, projection) do update set source_schema = in_schema, key_columns = excluded.key_columns;
  execute case when in_schema is null then format('drop view if exists %s', versions) else
    format('create or replace view %s as select id, version, summed from %I._streams', versions, in_schema) end;
  perform foldline.show_model(model) from unnest(models) model;
end $$;

create or replace function foldline.set_aside(broken text) returns void language plpgsql as $$
declare
  new_name text := broken || '_lost' || (random() * 1e5)::int;
begin
  if to_regnamespace(broken) is null then
    return;
  elsif not foldline.is_own_schema(broken) then
    perform foldline.await_operator(format('cannot make the schema %s: there is one that this store did not make; rename or drop it', broken));
  end if;
  execute format('alter schema %I rename to %I', broken, new_name);
  update foldline.served_tables set source_schema = new_name where source_schema = broken;
  update foldline.served_tables set view_definition = replace(view_definition, broken || '.', new_name || '.')
  where strpos(view_definition, broken || '.') > 0;
end $$;

-- Users' views, foreign keys, triggers and publications that are tied to one generation, and so do not follow a switch.
create function foldline.dependents_of(in_schema text) returns text language sql stable set search_path = pg_catalog as $$
  select string_agg(distinct dependent, ', ') from foldline.tables_in(in_schema) own, lateral (
    select 'the view ' || r.ev_class::regclass
    from pg_depend d join pg_rewrite r on (d.classid, d.objid) = ('pg_rewrite'::regclass, r.oid) join pg_class v on v.oid = r.ev_class
    where (d.refclassid, d.refobjid) = ('pg_class'::regclass, own.relation) and v.relnamespace <> 'foldline'::regnamespace
      and not exists (select from pg_trigger where tgrelid = v.oid and tgfoid = 'foldline.refuse_write'::regproc)
    union all
    select format('the foreign key %I of %s', conname, conrelid::regclass) from pg_constraint
    where confrelid = own.relation and conrelid <> confrelid
    union all
    select format('its place in the publication %I', pubname) from pg_publication_rel r join pg_publication p on p.oid = r.prpubid
    where r.prrelid = own.relation
    union all
    select format('the trigger %I', tgname) from pg_trigger
    where tgrelid = own.relation and not tgisinternal and tgname not in ('wipe', 'refuse_foreign_keys')
  ) found (dependent)
$$;

-- Drops a generation that readers have left, or with `keep` gives it the serving one's access.
create function foldline.put_away(of_projection text, in_schema text, keep boolean) returns text language plpgsql
set lock_timeout = '2s' set search_path = pg_catalog as $$
declare
  dependents text := foldline.dependents_of(in_schema);
begin
  if not foldline.is_own_schema(in_schema) then
    return null;
  end if;
  if not keep and dependents is null then
    begin
      execute concat('drop table ' || (select string_agg(relation::text, ', ') from foldline.tables_in(in_schema)) || ';',
                     format('drop function if exists %1$I._wipe, %1$I._guard, %1$I._write, %1$I._read; drop schema %1$I', in_schema));
      return null;
    exception when dependent_objects_still_exist then
      get stacked diagnostics dependents = pg_exception_detail;
      dependents := format('what depends on it (%s)', replace(dependents, e'\n', '; '));
    end;
  end if;
  perform foldline.follow_access(of_projection, in_schema);
  return 'the schema ' || in_schema || ' does not serve, and cannot be dropped; drop ' || dependents
         || ', or move that to the read model''s view';
end $$;

-- The views keep their grants, and users' own views follow them. A new schema lets in those who could use the views.
create function foldline.move_views(new_schema text) returns void language plpgsql set lock_timeout = '5s' as $$
declare
  model text;
begin
  if new_schema = (select view_schema from foldline.store) then
    return;
  end if;
  lock table foldline.served_tables in exclusive mode;
  if not exists (select from pg_namespace where nspname = new_schema) then
    execute format('create schema %I', new_schema);
    perform foldline.set_users_of_schema(new_schema, array(
      select distinct foldline.role_name(grantee)
      from foldline.served_tables, foldline.grants_on(to_regclass(foldline.view_name(name)))
      where has_schema_privilege(case grantee when 0 then 'public' else pg_get_userbyid(grantee) end,
                                 (select view_schema from foldline.store), 'usage') order by 1));
  end if;
  for model in select distinct name from foldline.served_tables order by 1 loop
    if to_regclass(format('%I.%I', new_schema, model)) is not null then
      raise exception using errcode = 'FL400',
        message = format('cannot move the read models: %I.%I exists; rename it, or choose another schema', new_schema, model);
    elsif foldline.is_own_view(model) then
      execute format('alter view %s set schema %I', foldline.view_name(model), new_schema);
    end if;
  end loop;
  update foldline.store set view_schema = new_schema;
end $$;

create function foldline.view_schema() returns text language sql stable as $$
  select quote_ident(view_schema) from foldline.store
$$;

-- A view that kept its columns for a user's sake reads its table through a subquery named `model`.
set local search_path = pg_catalog;
update foldline.served_tables set view_definition = (
  select case when shown like '%) model;' then shown else foldline.model_query(name) end
  from foldline.definition_of(to_regclass(foldline.view_name(name))) shown);
select foldline.guard_view(name) from (select distinct name from foldline.served_tables) models
where case when pg_has_role((select relowner from pg_class where oid = to_regclass(foldline.view_name(name))), 'usage')
           then foldline.is_own_view(name) end;
