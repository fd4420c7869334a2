create schema {schema};

create table {schema}._streams (
  id text collate "C" primary key,
  -- The version of the rows, which an inline write may put ahead of the sums.
  version bigint not null,
  summed bigint not null,
  -- New with every write, which succeeds only if it read the one before.
  stamp uuid not null,
  -- The contributions as they are counted, in JSON.
  sums text
);
-- Compressing costs more than the write that it would shorten, and so does moving a value that fits its page.
alter table {schema}._streams alter sums set storage external, set (toast_tuple_target = 8160);
create table {schema}._marks (writer uuid primary key, count bigint not null, witness jsonb);
create table {schema}._fence ();
{create_tables}

-- Truncating one table loses them all, marks included, so that the loss is noticed and nothing counts twice.
create function {schema}._wipe() returns trigger language plpgsql as $$ begin {wipe} return null; end $$;
{triggers}

-- One statement, so that a frozen writer holds no lock. It returns what stood in the way, having changed nothing.
-- An inline write has no writer, and one stream.
create function {schema}._write(
  _writer uuid, _count bigint, _witness jsonb, _stamp uuid,
  _ids text[], _read_stamps uuid[], _versions bigint[], _summed bigint[], _sums text[],
  _view_ids text[], _views text[], _deltas text[]
) returns text language plpgsql
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set jit = off
set plan_cache_mode = force_generic_plan
-- An open inline append can hold a stream's row. Its client would give up, and leave this backend waiting.
set lock_timeout = '10s'
as $body$
declare
  _fresh int := cardinality(array_positions(_read_stamps, null));
  _inserted int := 0;
  _updated int := 0;
begin
  lock table {relations} in row exclusive mode;
  if exists (select from {schema}._fence) then
    return 'fenced';
  end if;
  if _writer is not null then
    update {schema}._marks m set count = greatest(m.count, _count), witness = _witness
    where m.writer = _writer and m.count >= _count - 1;
    if not found and _count > 1 then
      return 'lost';
    elsif not found then
      insert into {schema}._marks values (_writer, _count, _witness) on conflict do nothing;
    end if;
  end if;

  if _fresh < cardinality(_ids) then
    update {schema}._streams s set version = given.version, summed = given.summed, stamp = _stamp, sums = given.sums
    from unnest(_ids, _read_stamps, _versions, _summed, _sums) given (id, stamp, version, summed, sums)
    where s.id = given.id and s.stamp = given.stamp;
    get diagnostics _updated = row_count;
  end if;
  if _fresh > 0 then
    insert into {schema}._streams select given.id, given.version, given.summed, _stamp, given.sums
    from unnest(_ids, _read_stamps, _versions, _summed, _sums) given (id, stamp, version, summed, sums)
    where given.stamp is null on conflict do nothing;
    get diagnostics _inserted = row_count;
  end if;
  if _inserted + _updated < cardinality(_ids) and _writer is null then
    return 'raced';
  elsif _inserted + _updated < cardinality(_ids) then
    raise exception using errcode = 'FL412', message = 'another writer came first';
  elsif 0 = any (_versions) then
    delete from {schema}._streams s where s.id = any (_ids) and s.version = 0;
  end if;

  if cardinality(_view_ids) > 0 then
    {replace_rows}
  end if;
  {add_sums}
  return null;
end $body$;

-- Kept here, since a later version of the projection reads this generation without knowing its tables.
create function {schema}._read(_ids text[]) returns table (version bigint, view text, sums text)
language sql stable as $body$
  select coalesce(s.version, 0), {stored_view},
         case when coalesce(s.summed, 0) = coalesce(s.version, 0) then coalesce(s.sums, '[]') end
  from unnest($1) with ordinality wanted (id, place) left join {schema}._streams s on s.id = wanted.id
  order by wanted.place
$body$;

-- They run with their caller's rights.
grant execute on all functions in schema {schema} to public;
select foldline.set_users_of_schema('{schema}', '{{}}');
select foldline.make_private(relation) from foldline.tables_in('{schema}');
