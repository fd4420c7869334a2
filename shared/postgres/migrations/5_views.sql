-- Read models are views over the serving generation's tables, so that a switch keeps their grants and dependants.

create table foldline.served_tables (
  name text,
  projection text,
  source_schema text not null,
  -- How many of its first columns are the key, for a table of sums. Null for a table of rows.
  key_columns int,
  primary key (name, projection)
);

create function foldline.columns_of(relation regclass) returns table (place int, name text, type text)
language sql stable as $$
  select attnum::int, attname::text, format_type(atttypid, atttypmod) from pg_attribute
  where attrelid = relation and attnum > 0 and not attisdropped
$$;

-- What a model's view selects. Several projections may feed one table of sums, each through a table of its own.
create function foldline.model_query(model text) returns text language plpgsql as $$
declare
  sources regclass[];
  keys int;
  body text;
begin
  select array_agg(source order by projection), max(key_columns) into sources, keys
  from foldline.served_tables, to_regclass(format('%I.%I', source_schema, name)) source
  where name = model and source is not null;
  if keys is null and cardinality(sources) > 1 then
    raise exception using errcode = 'FL400', message = format('two projections write the rows of %L', model);
  end if;
  body := (select string_agg(format('select * from %s', source), ' union all ') from unnest(sources) source);
  if cardinality(sources) > 1 then
    select format('select %s from (%s) parts group by %s',
      string_agg(case when place <= keys then quote_ident(name) else format('sum(%I)::%s as %1$I', name, type) end,
                 ', ' order by place),
      body, string_agg(place::text, ', ') filter (where place <= keys))
    into body from foldline.columns_of(sources[1]);
  end if;
  if keys is not null then
    select format(case cardinality(sources) when 1 then '%s where %s' else 'select * from (%s) sums where %s' end,
                  body, string_agg(format('%I <> 0', name), ' or '))
    into body from foldline.columns_of(sources[1]) where place > keys;
  end if;
  return body;
end $$;

create function foldline.show_model(model text) returns void language plpgsql as $$
declare
  public_name text := format('public.%I', model);
  body text := foldline.model_query(model);
  shape regclass;
  grants text[];
  granted_columns text[];
  kept_columns text;
begin
  if body is null then
    execute format('drop view if exists %s', public_name);
    return;
  end if;
  execute format('create or replace view %s as %s', public_name, body);
exception when invalid_table_definition then
  -- The columns have changed by more than additions at the end.
  select array_agg(format('grant %s %s on %s to %s%s;', privilege_type, '(' || quote_ident(on_column) || ')', public_name,
                          case grantee when 0 then 'public' else grantee::regrole::text end,
                          case when is_grantable then ' with grant option' end)), array_agg(on_column)
  into grants, granted_columns
  from (select null::text, relacl from pg_class where oid = public_name::regclass
        union all select attname, attacl from pg_attribute where attrelid = public_name::regclass) lists (on_column, acl),
       aclexplode(acl);
  begin
    execute format('drop view %s; create view %1$s as %s', public_name, body);
    execute (select coalesce(string_agg(statement, ' '), '') from unnest(grants, granted_columns) g (statement, on_column)
             where on_column is null or on_column in (select name from foldline.columns_of(public_name::regclass)));
  exception when dependent_objects_still_exist then
    -- Users' views need the old columns, so those stay, as nulls where they are gone.
    select to_regclass(format('%I.%I', source_schema, name)) into shape from foldline.served_tables where name = model;
    select string_agg(format('%s::%s as %I', coalesce(quote_ident(fresh.name), 'null'), coalesce(shown.type, fresh.type), name),
                      ', ' order by shown.place, fresh.place)
    into kept_columns from foldline.columns_of(public_name::regclass) shown full join foldline.columns_of(shape) fresh using (name);
    execute format('create or replace view %s as select %s from (%s) model', public_name, kept_columns, body);
  end;
end $$;

-- Points a projection's models at the tables in one schema: {"table": key columns or null}. No schema withdraws them.
create function foldline.serve_tables(of_projection text, in_schema text, tables jsonb) returns void language plpgsql
-- Readers queue behind a switch that waits for a slow reader, so it gives up soon and is tried again.
set lock_timeout = '250ms' as $$
declare
  versions text := format('foldline.%I', of_projection || '_versions');
  models text[] := array(
    select name from foldline.served_tables where projection = of_projection union select jsonb_object_keys(tables));
begin
  lock table foldline.served_tables in exclusive mode;
  if exists (select from foldline.served_tables where projection = of_projection and source_schema = in_schema)
    and not exists (select from unnest(models) model where to_regclass(format('public.%I', model)) is null)
    and to_regclass(versions) is not null
  then
    return;
  end if;
  delete from foldline.served_tables where projection = of_projection;
  insert into foldline.served_tables select key, of_projection, in_schema, value::int from jsonb_each_text(tables);
  execute case when in_schema is null then format('drop view if exists %s', versions) else
    format('create or replace view %s as select id, version, summed from %I._streams', versions, in_schema) end;
  perform foldline.show_model(model) from unnest(models) model order by model;
end $$;

-- Frees a schema's name without dropping the views that rest on it. It is dropped once they have moved on.
create function foldline.set_aside(broken text) returns void language plpgsql as $$
declare
  new_name text := broken || '_lost' || (random() * 1e5)::int;
begin
  if to_regnamespace(broken) is not null then
    execute format('alter schema %I rename to %I', broken, new_name);
    update foldline.served_tables set source_schema = new_name where source_schema = broken;
  end if;
end $$;
