-- A writer may have reused an id that the store made, and the export of that stream must still import. Only the last
-- of such lines had its id from a writer.
insert into pg_temp.unkeyed
select source from (
  select ctid as source, version < max(version) over (partition by stream, id) as is_reused from pg_temp.incoming where exact
) exact_lines where is_reused
