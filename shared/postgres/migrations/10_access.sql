-- Who may use a generation's tables: nobody at first, and from then on those who may use the serving generation's.

set local lock_timeout = '1s';

-- For what only a person can clear away. Services wait that out, and show it in the status.
create function foldline.await_operator(obstacle text) returns void language plpgsql as $$
begin
  raise exception using errcode = 'FL423', message = obstacle;
end $$;

create function foldline.role_name(role_id oid) returns text language sql stable as $$
  select case role_id when 0 then 'public' else role_id::regrole::text end
$$;

create function foldline.schema_of(relation regclass) returns text language sql stable as $$
  select relnamespace::regnamespace::text from pg_class where oid = relation
$$;

-- A generation's schema names its installation in its comment, since a store that is made anew numbers them from 1 again.
create function foldline.schema_label() returns text language sql stable as $$
  select 'A generation of the Foldline installation ' || installation from foldline.store
$$;

create function foldline.is_own_schema(in_schema text) returns boolean language sql stable as $$
  select exists (
    select from pg_namespace n join pg_proc p on p.pronamespace = n.oid, obj_description(n.oid, 'pg_namespace') label
    where n.nspname = in_schema and p.proname = '_wipe'
      and (label = foldline.schema_label() or label is null or label not like 'A generation of the Foldline %'))
$$;

-- The tables that Foldline made in a generation's schema.
create function foldline.tables_in(in_schema text) returns table (relation regclass, name text) language sql stable as $$
  select c.oid::regclass, c.relname::text from pg_namespace n join pg_class c on c.relnamespace = n.oid
  where n.nspname = in_schema and c.relkind = 'r'
    and (select foldline.is_own_schema(in_schema))
    and (c.relname = '_fence' or exists (select from pg_trigger where tgrelid = c.oid and tgname = 'wipe'))
$$;

-- The grants on a table or view, and on its columns, but for its owner's.
create function foldline.grants_on(relation regclass)
returns table (grantee oid, privilege text, on_column text, is_grantable boolean) language sql stable as $$
  select acl.grantee, acl.privilege_type, lists.on_column, acl.is_grantable
  from pg_class c,
       lateral (select null::text, c.relacl
                union all select attname, attacl from pg_attribute where attrelid = c.oid and not attisdropped) lists (on_column, list),
       aclexplode(lists.list) acl
  where c.oid = relation and acl.grantee <> c.relowner
$$;

-- A policy that a projection declares has its condition in its comment.
create view foldline.declared_policies as
select polrelid::regclass as relation, polname::text as name, polroles[1] as reader, description
from pg_policy p join pg_description d on (d.classoid, d.objoid) = ('pg_policy'::regclass, p.oid)
where starts_with(description, 'Declared in Foldline: ');

-- The statements that give `target` the grants and row-level security of `source`, and what is declared for itself.
create function foldline.access_of(source regclass, target regclass) returns text[]
language sql stable set search_path = pg_catalog as $$
  select array(
    select format('grant %s %s on %s to %s %s', privilege, '(' || quote_ident(on_column) || ')', target,
                  foldline.role_name(grantee), case when is_grantable then 'with grant option' end) collate "C"
    from (select * from foldline.grants_on(source)
          union select reader, 'SELECT', null, false from foldline.declared_policies where relation = target) grants
    where on_column is null or on_column in (select name from foldline.columns_of(target))
    union
    select format('alter table %s %s row level security', target, verb)
    from pg_class, lateral (values
      ('enable', relrowsecurity or exists (select from foldline.declared_policies where relation = target)),
      ('force', relforcerowsecurity)) settings (verb, is_set)
    where oid = source and is_set
    union
    select format('create policy %I on %s as %s for %s to %s %s', polname, target,
      case when polpermissive then 'permissive' else 'restrictive' end,
      case polcmd when 'r' then 'select' when 'a' then 'insert' when 'w' then 'update' when 'd' then 'delete' else 'all' end,
      (select string_agg(foldline.role_name(id), ', ' order by id) from unnest(polroles) id),
      -- A condition that reads another table of its generation must read the target's.
      replace(concat('using (' || pg_get_expr(polqual, polrelid) || ')', ' with check (' || pg_get_expr(polwithcheck, polrelid) || ')'),
              foldline.schema_of(source) || '.', foldline.schema_of(target) || '.'))
    from pg_policy
    where polrelid = source and polname::text not in (select name from foldline.declared_policies where relation = target)
    order by 1)
$$;

-- A new table or view has whatever default privileges say, which is often everything for an anonymous role.
create function foldline.make_private(relation regclass) returns void language plpgsql as $$
begin
  execute coalesce((select string_agg(distinct format('revoke all on %s from %s cascade', relation, foldline.role_name(grantee)), '; ')
                    from foldline.grants_on(relation)), '');
end $$;

create function foldline.users_of_schema(in_schema text) returns text[] language sql stable as $$
  select array(select distinct foldline.role_name(grantee) from pg_namespace, aclexplode(nspacl)
               where nspname = in_schema and grantee <> nspowner order by 1)
$$;

create function foldline.set_users_of_schema(in_schema text, users text[]) returns void language plpgsql as $$
declare
  earlier text[] := foldline.users_of_schema(in_schema);
begin
  if earlier <> users then
    execute concat('revoke all on schema ' || quote_ident(in_schema) || ' from ' || nullif(array_to_string(earlier, ', '), '') || ' cascade;',
                   'grant usage on schema ' || quote_ident(in_schema) || ' to ' || nullif(array_to_string(users, ', '), ''));
  end if;
end $$;

-- If a policy cannot be copied, as when the target lacks its column, it closes the target instead, and returns why.
create function foldline.copy_access(source regclass, target regclass) returns text
language plpgsql set search_path = pg_catalog as $$
declare
  wanted text[] := foldline.access_of(source, target);
begin
  if wanted = foldline.access_of(target, target) then
    return null;
  end if;
  perform foldline.make_private(target);
  execute coalesce((
    select string_agg(format('drop policy %I on %s;', polname, target), '') from pg_policy
    where polrelid = target and polname::text not in (select name from foldline.declared_policies where relation = target)), '');
  if exists (select from pg_class where oid = target and (relrowsecurity or relforcerowsecurity)) then
    execute format('alter table %s disable row level security, no force row level security', target);
  end if;
  begin
    execute array_to_string(wanted, '; ');
  exception when syntax_error_or_access_rule_violation or data_exception then
    return format('a policy on %s cannot be put on the new table (%s); mend that, or change or drop the policy', source, sqlerrm);
  end;
  return null;
end $$;

-- The views read with their owner's rights, so a generation stays that role's when one of its members builds the next.
create function foldline.copy_owner(source text, target text) returns void language plpgsql as $$
declare
  owner regrole := (select nspowner from pg_namespace where nspname = source);
begin
  if owner <> (select nspowner from pg_namespace where nspname = target) and pg_has_role(owner, 'usage') then
    execute format('alter schema %I owner to %s', target, owner);
    execute (select string_agg(format('alter %s owner to %s', object, owner), '; ') from (
      select 'table ' || relation from foldline.tables_in(target)
      union all select 'function ' || oid::regprocedure from pg_proc where pronamespace = target::regnamespace
    ) objects (object));
  end if;
end $$;

-- Gives a generation the access of the one that readers see. Returns what stands in the way, or null.
create function foldline.follow_access(of_projection text, in_schema text) returns text language plpgsql as $$
declare
  served text := (select min(source_schema) from foldline.served_tables where projection = of_projection);
  own record;
  obstacle text;
begin
  if served = in_schema then
    return null;
  end if;
  perform foldline.copy_owner(served, in_schema);
  perform foldline.set_users_of_schema(in_schema, foldline.users_of_schema(served));
  for own in
    select t.relation, earlier.relation as predecessor,
           -- A new part of a table of sums is guarded like the parts that it joins.
           (select part.relation from foldline.served_tables s, foldline.tables_in(s.source_schema) part
            where s.name = t.name and part.name = t.name order by s.projection limit 1) as sibling
    from foldline.tables_in(in_schema) t left join foldline.tables_in(served) earlier using (name)
  loop
    obstacle := coalesce(foldline.copy_access(coalesce(own.predecessor, own.sibling, own.relation), own.relation), obstacle);
    if own.predecessor is null then
      -- An inline write locks every table of its generation.
      execute coalesce((
        select string_agg(distinct format('grant select, insert, update, delete on %s to %s', own.relation, foldline.role_name(grantee)), '; ')
        from foldline.tables_in(served) t, foldline.grants_on(t.relation)
        where t.name in ('_streams', '_marks', '_fence') and privilege = 'INSERT'), '');
    end if;
  end loop;
  return obstacle;
end $$;

-- `policies` is [{"table", "role", "condition"}]. One that is no longer declared stays, as if it were made by hand.
create function foldline.declare_policies(in_schema text, policies jsonb) returns void language plpgsql as $$
declare
  policy record;
begin
  for policy in
    select relation, name, wanted.role, wanted.condition, wanted.description, found.description as earlier
    from (select format('%I.%I', in_schema, "table")::regclass as relation, ('foldline ' || role)::name::text as name,
                 role, condition, 'Declared in Foldline: ' || condition as description
          from jsonb_to_recordset(policies) p ("table" text, role text, condition text)) wanted
    full join (select d.* from foldline.declared_policies d join foldline.tables_in(in_schema) using (relation)) found
      using (relation, name)
    where wanted.description is distinct from found.description
  loop
    if policy.description is not null then
      if current_setting('server_version_num')::int < 150000 then
        raise exception using errcode = 'FL400', message = 'Tables::policy needs Postgres 15 or later';
      end if;
      execute format('alter table %1$s enable row level security; grant select on %1$s to %3$I;
                      drop policy if exists %2$I on %1$s; create policy %2$I on %1$s for select to %3$I using (%4$s)',
                     policy.relation, policy.name, policy.role, policy.condition);
    end if;
    execute format('comment on policy %I on %s is %L', policy.name, policy.relation, policy.description);
  end loop;
end $$;

-- A stream's rows are deleted and inserted anew with each event, which a foreign key would pass on to a user's rows.
create function foldline.refuse_foreign_keys(relation regclass) returns void language plpgsql as $$
begin
  perform foldline.await_operator(format(
    'cannot write %s: its rows are replaced with each event, so drop the foreign key %I of %s',
    relation, c.conname, c.conrelid::regclass))
  from pg_trigger t join pg_constraint c on c.oid = t.tgconstraint
  where t.tgrelid = relation and c.confrelid = relation and c.conrelid <> relation;
end $$;

create function foldline.guard_tables(in_schema text) returns void language plpgsql as $$
declare
  own regclass;
begin
  for own in
    select relation from foldline.tables_in(in_schema)
    where not exists (select from pg_trigger where tgrelid = relation and tgname = 'refuse_foreign_keys')
  loop
    -- The trigger's function is the generation's own, or `pg_restore --clean` could not drop the schema foldline.
    execute format($guard$
      comment on schema %1$I is %3$L;
      create or replace function %1$I._guard() returns trigger language plpgsql as
        'begin perform foldline.refuse_foreign_keys(tg_relid); return null; end';
      create trigger refuse_foreign_keys before delete on %2$s execute function %1$I._guard()
    $guard$, in_schema, own, foldline.schema_label());
    -- A table with no key takes no delete while a publication covers it.
    if not exists (select from pg_index where indrelid = own and indisprimary and indimmediate) then
      execute format('alter table %s replica identity full', own);
    end if;
  end loop;
end $$;

-- Another role's tables are guarded when their projection next starts.
select foldline.guard_tables(nspname) from pg_namespace where nspname ~ '^foldline_' and pg_has_role(nspowner, 'usage');
